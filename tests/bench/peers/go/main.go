// Workers for the benchmark. Each job makes one insert, in the transaction that completes it.
//
//	workers DATABASE_URL river-migrate|river
//	workers DATABASE_URL walpost|pgmq|pgmq-ordered JOBS_PER_TRANSACTION
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"
)

const insertHandled = "INSERT INTO handled (stamp) SELECT left(unnest($1::text[]), 37)"

func main() {
	ctx := context.Background()
	config := must(pgxpool.ParseConfig(os.Args[1]))
	config.MaxConns = 50
	pool := must(pgxpool.NewWithConfig(ctx, config))
	switch name := os.Args[2]; name {
	case "river-migrate":
		migrateRiver(ctx, pool)
		return
	case "river":
		startRiver(ctx, pool)
	default:
		startLoops(ctx, pool, queues[name], must(strconv.Atoi(os.Args[3])))
	}
	<-make(chan struct{})
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
