package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A queue whose contract is SQL: take returns receipts and payloads, and finish takes receipts.
type queue struct {
	take, finish string
}

type job struct {
	Receipt, Payload string
}

const (
	jobsPerTake  = 500
	pollInterval = 100 * time.Millisecond
	pgmqDelete   = "SELECT pgmq.delete('orders', $1::text[]::bigint[])"
)

var queues = map[string]queue{
	"walpost": {
		"SELECT receipt, payload FROM walpost.claim('orders', $1, '60s')",
		"SELECT walpost.ack_all($1)",
	},
	"pgmq": {
		"SELECT msg_id::text, message ->> 'payload' FROM pgmq.read('orders', 60, $1)",
		pgmqDelete,
	},
	"pgmq-ordered": {
		"SELECT msg_id::text, message ->> 'payload' FROM pgmq.read_grouped_head('orders', 60, $1)",
		pgmqDelete,
	},
}

// startLoops has one loop take jobs, and others work on them, as River and graphile-worker do.
func startLoops(ctx context.Context, pool *pgxpool.Pool, from queue, jobsPerTransaction int) {
	batches := make(chan []job, jobsPerTake/jobsPerTransaction)
	go func() {
		for {
			rows := must(pool.Query(ctx, from.take, jobsPerTake))
			jobs := must(pgx.CollectRows(rows, pgx.RowToStructByPos[job]))
			for batch := range slices.Chunk(jobs, jobsPerTransaction) {
				batches <- batch
			}
			if len(jobs) < jobsPerTake {
				time.Sleep(pollInterval)
			}
		}
	}()
	for range min(24, cap(batches)) {
		go func() {
			for batch := range batches {
				work(ctx, pool, from, batch)
			}
		}()
	}
}

func work(ctx context.Context, pool *pgxpool.Pool, from queue, batch []job) {
	var receipts, payloads []string
	for _, each := range batch {
		receipts = append(receipts, each.Receipt)
		payloads = append(payloads, each.Payload)
	}
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		must(tx.Exec(ctx, insertHandled, payloads))
		_, err := tx.Exec(ctx, from.finish, receipts)
		return err
	}))
}
