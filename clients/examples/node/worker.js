// A complete walpost worker: it writes an invoice for each event of the handler "billing".
//
//   DATABASE_URL=postgresql://billing@localhost/billing node worker.js
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const HANDLER = "billing";
const CONCURRENCY = Number(process.env.CONCURRENCY ?? 4);
const LEASE_MS = 1000 * Number(process.env.LEASE_SECONDS ?? 30);
const POLL_MS = 1000 * Number(process.env.POLL_SECONDS ?? 1);
// Set LISTEN=0 behind a transaction pooler.
const LISTENS = process.env.LISTEN !== "0";

/** @typedef {{receipt: string, id: string, key: string | null, payload: string}} InboxEvent */

/** Makes the event dead without further attempts. */
class PermanentFailure extends Error {}

/**
 * The application's part. Its writes commit with the ack, or not at all.
 * @param {pg.PoolClient} transaction
 * @param {InboxEvent} event
 */
async function bill(transaction, event) {
  /** @type {{id: number, total: number}} */
  let order;
  try {
    order = JSON.parse(event.payload);
  } catch (error) {
    throw new PermanentFailure(String(error));
  }
  await transaction.query("INSERT INTO invoice (order_id, customer, total) VALUES ($1, $2, $3)", [
    order.id,
    event.key,
    order.total,
  ]);
}

const connectionString = process.env.DATABASE_URL;
// Each running handler needs a second connection to renew its lease.
const pool = new pg.Pool({ connectionString, max: 2 * CONCURRENCY });
// A lost connection also fails its query, which is where it is dealt with.
const ignore = () => {};
pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));

const wakeups = new EventEmitter().setMaxListeners(0);
let wakeupCount = 0;
let stopping = false;

function wake() {
  wakeupCount++;
  wakeups.emit("wake");
}

/**
 * Whether the receipt's event has ended, or has been taken by another worker.
 * @param {unknown} error
 */
function isLost(error) {
  return error instanceof pg.DatabaseError && error.code === "WP002";
}

/** @param {InboxEvent} event */
async function commit(event) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    await bill(client, event);
    await client.query("SELECT walpost.ack($1)", [event.receipt]);
    await client.query("COMMIT");
  } catch (error) {
    await client.query("ROLLBACK").catch(ignore);
    throw error;
  } finally {
    client.release();
  }
}

/** @param {InboxEvent} event */
async function attempt(event) {
  const renew = () =>
    pool.query("SELECT walpost.extend($1, $2)", [event.receipt, `${LEASE_MS} ms`]).catch(ignore);
  const renewal = setInterval(renew, LEASE_MS / 3);
  try {
    await commit(event);
  } catch (error) {
    if (isLost(error)) {
      console.warn(`event ${event.id} was taken over, so this attempt is undone`);
      return;
    }
    // The error may quote the event, so it goes to the database and not to the log.
    console.warn(`event ${event.id} failed`);
    await pool.query("SELECT walpost.fail($1, $2, permanent => $3)", [
      event.receipt,
      String(error),
      error instanceof PermanentFailure,
    ]);
  } finally {
    clearInterval(renewal);
  }
}

async function work() {
  while (!stopping) {
    const countBefore = wakeupCount;
    try {
      // The claim is a statement of its own, so it has committed before the work starts.
      const claim = "SELECT * FROM walpost.claim($1, 1, $2)";
      const { rows } = await pool.query(claim, [HANDLER, `${LEASE_MS} ms`]);
      if (rows.length > 0) {
        wake(); // More events may be waiting.
        await attempt(rows[0]);
      }
    } catch (error) {
      console.warn(`could not reach the inbox: ${error}`);
    }
    if (wakeupCount === countBefore) await once(wakeups, "wake");
  }
}

async function listen() {
  for (;;) {
    const client = new pg.Client({ connectionString }).on("error", ignore);
    client.on("notification", ({ payload }) => payload === HANDLER && wake());
    try {
      await client.connect();
      await client.query("LISTEN walpost_worker");
      wake();
      await once(client, "end");
    } catch (error) {
      console.warn(`could not listen: ${error}`);
      await client.end();
    }
    await sleep(500);
  }
}

function stop() {
  console.warn("stopping");
  stopping = true;
  wake();
}

process.once("SIGTERM", stop).once("SIGINT", stop);
setInterval(wake, POLL_MS);
if (LISTENS) void listen();
await Promise.all(Array.from({ length: CONCURRENCY }, work));
process.exit(0);
