import { type Command, Option } from 'commander';

const FORMATS = ['text', 'json', 'html'] as const;

export function defineReport(program: Command): void {
  program
    .command('report')
    .summary('Show what happened in a finished, killed or live run')
    .description('Show what happened in a finished, killed or live run, and what to do next. It sends nothing.')
    .argument('<file|folder>', 'the input file, or its run folder')
    .addOption(new Option('--format <format>', 'what to write to standard output').choices(FORMATS).default('text'))
    .addHelpText(
      'after',
      '\nExamples:\n  ratebatch report jobs.csv\n  ratebatch report jobs.csv --format html > now.html',
    )
    .action(async (target: string, { format }: { format: (typeof FORMATS)[number] }) => {
      const { findRunFolder, viewRunFolder } = await import('../journal/run-folder.js');
      const { createRecorder } = await import('../report/recorder.js');
      const { renderText } = await import('../report/text.js');
      const { renderHtml } = await import('../report/html.js');
      const recorder = createRecorder();
      const folder = await viewRunFolder(findRunFolder(target), [recorder.listener]);
      try {
        const report = recorder.report(folder.journal, folder.live);
        const render = { text: renderText, html: renderHtml, json: () => `${JSON.stringify(report, null, 2)}\n` }[
          format
        ];
        process.stdout.write(render(report, folder.path));
      } finally {
        folder.close();
      }
    });
}
