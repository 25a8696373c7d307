// The types that the modules share, for the type checker. The browser never loads this file.
// openapi.json describes the replies in full; these are the members that the pages read.

/** @import { Figure } from "./format.js" */

/** @typedef {"good" | "wait" | "warn" | "bad" | "quiet"} Tone */
/** @typedef {Record<string, string>} Query */
/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Filter */
/** @typedef {string | null} Text */

/**
 * What a view is given.
 * @typedef {object} View
 * @property {AbortSignal} signal fires when the user leaves the view
 * @property {Session} session
 * @property {Outline} pipeline
 * @property {Query} query
 */

/** @typedef {{ name: string, relay: boolean, inbox: boolean, handlers: string[] }} Outline */
/**
 * @typedef {{ may_act: boolean, payloads: "show" | "hide", version: string,
 *   pipelines: Outline[] }} Session
 */

/** @typedef {{ level: "failure" | "warning", check: string, text: string, fix: Text }} Problem */
/**
 * @typedef {{ state: string, table: string, lag_bytes: Figure, lag_seconds: Figure,
 *   retained_bytes: Figure, room_bytes: Figure, replay_lsn: Text, replay_seconds: Figure,
 *   backfill: Figure, pending: Figure, dead: Figure, scheduled: Figure }} Relay
 */
/**
 * @typedef {{ state: string, table: string, backlog: Figure, oldest_seconds: Figure,
 *   retrying: Figure, dead: Figure }} Inbox
 */
/**
 * @typedef {{ name: string, kind: string, types: string[], rate_limit: Text, paused: boolean,
 *   held_seconds: Figure, pending: Figure, retrying: Figure, dead: Figure, oldest_seconds: Figure,
 *   rate: Figure, failure_rate: Figure }} Handler
 */
/** @typedef {"published" | "received" | "handled" | "failed"} Flow */
/** @typedef {Flow | "lag_seconds" | "retained_bytes" | "backlog" | "dead"} Measure */
/**
 * @typedef {{ name: string, health: "ok" | "warning" | "failure" | "unknown", error: Text,
 *   problems: Problem[], sampled_at: Text, checked_at: Text, sink: Text, topics: string[],
 *   relay: Relay | null, inbox: Inbox | null, rates: Record<Flow, Figure>, handlers: Handler[],
 *   history: { time: number[] } & Record<Measure, Figure[]> }} Pipeline
 */

/** @typedef {{ text: string, statement: Text }} Note */
/**
 * @typedef {{ ref: string, id: string, side: "relay" | "inbox", handler: Text, topic: Text,
 *   type: Text, key: Text, attempts: Figure, error: Text }} Listed
 */
/**
 * @typedef {Listed & { name: Text, state: string, time: Text, due_at: Text,
 *   can_cancel?: boolean }} ListedEvent
 */
/** @typedef {{ events: ListedEvent[], next: Text, notes: Note[] }} EventPage */
/** @typedef {Listed & { dead_at: string }} Letter */
/**
 * @typedef {{ group: string, cause: Text, side: "relay" | "inbox", handler: Text, type: Text,
 *   count: number, last_at: string }} Group
 */

/**
 * @typedef {{ time: Text, stage: string, outcome: "ok" | "waiting" | "failed" | "unknown",
 *   pipeline: Text, handler: Text, text: string, hint: Text, error: Text, reply: Text,
 *   earlier_event?: string, dead_letter?: string, scheduled?: string }} Step
 */
/**
 * @typedef {{ id: string, type: Text, key: Text, topic: Text, source: Text, state: string,
 *   summary: string, steps: Step[], headers: Record<string, unknown> | null, payload: Text,
 *   payload_bytes: Figure }} Story
 */
/** @typedef {{ events: Story[], more: boolean, notes: Note[] }} Trace */

/**
 * @typedef {{ id: number, dry_run: boolean, filter: Filter, state: string, count: number,
 *   total: Figure, refused: number, started_at: string, error: Text, hint: Text }} Replay
 */
/**
 * @typedef {{ id: number, time: string, action: string, filter: Filter, client: Text,
 *   result: Filter | null, error: Text }} Action
 */

export {};
