import { NEVER } from '../step.js';
import { jitterMs, type Traffic } from '../traffic.js';
import { nextCap } from './cap.js';
import { estimateFrom, perMsOf } from './estimate.js';
import { forgetBefore, sentMsOf, totalAt, totalOf } from './history.js';
import type { Learner, Refusing } from './learner.js';
import { blameChance, doubtChance, restartCount, suspectStrays, weighWall } from './noise.js';
import { gapMsOf, guessPlan, type Lesson, type Plan, planFor } from './plan.js';

/** What is learned from a wall, once a request has got through it: it was a stray, a cap, chance, or a rate. */

const MOST_WALLS = 5;
const RISEN_RATIO = 1.1;
/** A real limit asks for a wait of about the gap between requests. Below this, that cannot be told. */
const TELLING_WAIT_MS = 500;
/** A real limit is kept to in fewer walls than this. */
const SURPRISES_TO_BLAME_CHANCE = 4;
const SUSPICION_TO_BLAME_CHANCE = 3;
/** A limit that has fallen refuses sooner. */
const SUCCESSES_BEFORE_A_LONE_REFUSAL = 5;
const SPEED_AFTER_BLAME = 2;
const SURPRISE_FADE = 0.75;
/** Under a real cap, only jitter lets requests through at its level. */
const CROWDED_SHARE = 0.04;
const OVERTAKERS_OF_A_STRAY = 3;
/** The pace at a wall is measured over this many requests. */
const PACE_SAMPLE = 16;

function mayBeCap({ cap, plan, stint, level: lastLevel }: Learner, { level, probes, refusals }: Refusing): boolean {
  if (level === 0 || probes > 0) return false;
  if (plan) return cap === null && level === lastLevel && stint.crowded <= 2 + stint.accepted * CROWDED_SHARE;
  // Replies on their way back count for us but not for the server, so a cap may have been set one too high.
  return cap ? level >= cap.level - 1 : refusals > 1 || level >= stint.topLevel;
}

/**
 * One wall cannot tell a cap from a rate, so both are kept to. A rate shows by refusing under the cap, and a cap by
 * refusing as soon as it is raised. Returns whether the cap alone explains this wall.
 */
function reviseCap(learner: Learner, refusing: Refusing, pausedRounds: number): boolean {
  const { cap } = learner;
  const { level, isTimed } = refusing;
  learner.cap = mayBeCap(learner, refusing) ? nextCap(cap, level, isTimed ? pausedRounds : 0) : null;
  learner.level = level;
  return cap !== null && learner.cap !== null && level >= cap.level;
}

function lessonOf(learner: Learner, refusing: Refusing, traffic: Traffic, openMs: number): Lesson {
  const { history, plan, surprises } = learner;
  const { accepted } = learner.stint;
  const { firstMs, dryMs, isTimed, isSurprise, probes, level } = refusing;
  const latencyMs = Math.max(1, traffic.typicalMs);
  const total = totalOf(history) - 1;
  const sample = Math.min(accepted, Math.max(PACE_SAMPLE, 2 * level));
  const sampleMs = sentMsOf(history, total) - sentMsOf(history, total - sample + 1);
  return {
    perMs: plan ? 1 / gapMsOf(plan, accepted) : sample / Math.max(latencyMs, sampleMs),
    accepted,
    total,
    isSurprise,
    surprises: isSurprise && probes < 2 ? surprises + 1 : surprises * SURPRISE_FADE,
    pauseMs: openMs - firstMs,
    dryForMs: dryMs - firstMs,
    isTimed,
    latencyMs,
    jitterMs: jitterMs(traffic),
  };
}

function looksLikeChance({ surprises, isTimed, pauseMs, perMs }: Lesson, suspicion: number): boolean {
  return (
    (surprises >= SURPRISES_TO_BLAME_CHANCE || suspicion >= SUSPICION_TO_BLAME_CHANCE) &&
    (!isTimed || pauseMs < TELLING_WAIT_MS || pauseMs * perMs > 3)
  );
}

/** Far more got through than a well-founded estimate allows, so the walls that it rested on are out of date. */
function hasRisen({ plan, walls, stint }: Learner, { firstMs }: Refusing): boolean {
  if (walls.length <= 2 || !plan?.limit) return false;
  return stint.accepted > RISEN_RATIO * (plan.limit.count + perMsOf(plan.limit) * (firstMs - stint.startMs));
}

/** A limit would have refused more of the requests that left just after a refused one. */
function isStray({ refusals, probes }: Refusing, overtakers: number): boolean {
  return probes <= 1 && overtakers >= OVERTAKERS_OF_A_STRAY * (refusals - probes) ** 1.3;
}

function fallOf(before: Plan | null, { limit }: Plan): number {
  return before?.limit && limit ? Math.max(0, 1 - perMsOf(limit) / perMsOf(before.limit)) : 0;
}

export function replan(learner: Learner, refusing: Refusing, traffic: Traffic, openMs: number): void {
  const { history, noise } = learner;
  const { firstMs, dryMs, refusals, probes } = refusing;
  const lesson = lessonOf(learner, refusing, traffic, openMs);
  if (!learner.plan && !learner.cap && isStray(refusing, lesson.total - totalAt(history, firstMs))) {
    suspectStrays(noise);
    return;
  }
  if (reviseCap(learner, refusing, lesson.pauseMs / lesson.latencyMs)) return;

  learner.surprises = lesson.surprises;
  if (lesson.surprises < 1 && noise.suspicion < 1) restartCount(noise);
  doubtChance(noise);
  if (hasRisen(learner, refusing)) Object.assign(learner, { walls: [], sinceMs: firstMs });
  const walls = [...learner.walls, { firstMs, dryMs, openMs, total: lesson.total }];
  const dropped = walls.length > MOST_WALLS ? walls.shift() : undefined;
  if (dropped) forgetBefore(history, dropped.firstMs - 2 * learner.periodMs);
  const sinceMs = Math.max(learner.sinceMs, dropped?.firstMs ?? -NEVER);
  const estimate = estimateFrom({ history, walls, sinceMs, jitterMs: lesson.jitterMs }, learner.periodMs);
  const plan = planFor(estimate, lesson);
  weighWall(noise, {
    isBrief: probes <= 1 && refusals <= 2,
    isLone: refusals - probes === 1 && lesson.accepted >= SUCCESSES_BEFORE_A_LONE_REFUSAL,
    fall: fallOf(learner.plan, plan),
    isUnexplained: (estimate?.walls.length ?? 0) < walls.length,
  });
  if (looksLikeChance(lesson, noise.suspicion)) {
    blameChance(noise);
    Object.assign(learner, {
      walls: [],
      sinceMs: openMs,
      surprises: 0,
      plan: guessPlan(lesson.perMs * SPEED_AFTER_BLAME, lesson.latencyMs),
    });
    return;
  }
  learner.plan = plan;
  learner.walls = estimate?.walls ?? [];
  learner.sinceMs = estimate?.sinceMs ?? openMs;
  learner.periodMs = plan.limit?.periodMs ?? learner.periodMs;
}
