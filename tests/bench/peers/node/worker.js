// graphile-worker for the benchmark, with the settings of its manual's page on performance.
//
//   node worker.js DATABASE_URL migrate|run
import process from "node:process";

import { Logger, run, runMigrations } from "graphile-worker";

const [connectionString, action] = process.argv.slice(2);
const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});
const worker = {
  connectionString,
  logger,
  concurrentJobs: 24,
  maxPoolSize: 25,
  localQueue: { size: 500 },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
  pollInterval: 100,
};

// It has no way to complete a job in the handler's transaction, so the insert commits alone.
const taskList = {
  order: ({ payload }, helpers) =>
    helpers.withPgClient((client) =>
      client.query({
        name: "handle",
        text: "INSERT INTO handled (stamp) VALUES (left($1, 37))",
        values: [payload],
      }),
    ),
};

if (action === "migrate") await runMigrations({ preset: { worker } });
else await run({ preset: { worker }, taskList, noHandleSignals: true });
