// A complete walpost worker: it writes an invoice for each event of the handler "billing".
//
//	DATABASE_URL=postgresql://billing@localhost/billing?sslmode=disable go run .
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/lib/pq"
)

const handler = "billing"

var (
	concurrency  = setting("CONCURRENCY", 4)
	lease        = time.Duration(setting("LEASE_SECONDS", 30)) * time.Second
	pollInterval = time.Duration(setting("POLL_SECONDS", 1)) * time.Second
	// Set LISTEN=0 behind a transaction pooler, and add binary_parameters=yes to the URL.
	listens = setting("LISTEN", 1) != 0

	// errPermanent makes the event dead without further attempts.
	errPermanent = errors.New("permanent failure")
)

type event struct {
	receipt, id  string
	key, payload sql.NullString
}

// bill is the application's part. Its writes commit with the ack, or not at all.
func bill(tx *sql.Tx, e event) error {
	var order struct {
		ID    int64       `json:"id"`
		Total json.Number `json:"total"`
	}
	if err := json.Unmarshal([]byte(e.payload.String), &order); err != nil {
		return fmt.Errorf("%w: %v", errPermanent, err)
	}
	_, err := tx.Exec("INSERT INTO invoice (order_id, customer, total) VALUES ($1, $2, $3)",
		order.ID, e.key, order.Total)
	return err
}

func main() {
	stopping, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer cancel()
	url := os.Getenv("DATABASE_URL")
	db, err := sql.Open("postgres", url)
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxIdleConns(2 * concurrency)

	wakeup := make(chan struct{}, 1)
	if listens {
		go listen(url, wakeup)
	}
	var workers sync.WaitGroup
	for i := 0; i < concurrency; i++ {
		workers.Add(1)
		go func() {
			defer workers.Done()
			work(stopping, db, wakeup)
		}()
	}
	<-stopping.Done()
	log.Print("stopping")
	workers.Wait()
}

func work(stopping context.Context, db *sql.DB, wakeup chan struct{}) {
	for stopping.Err() == nil {
		// The claim is a statement of its own, so it has committed before the work starts.
		var e event
		err := db.QueryRow("SELECT receipt, id, key, payload FROM walpost.claim($1, 1, $2)",
			handler, interval(lease)).Scan(&e.receipt, &e.id, &e.key, &e.payload)
		if err == nil {
			wake(wakeup) // More events may be waiting.
			attempt(db, e)
			continue
		}
		if !errors.Is(err, sql.ErrNoRows) {
			log.Printf("could not claim: %v", err)
		}
		select {
		case <-wakeup:
		case <-time.After(pollInterval):
		case <-stopping.Done():
		}
	}
}

func attempt(db *sql.DB, e event) {
	done := make(chan struct{})
	defer close(done)
	go renew(db, e, done)

	err := commit(db, e)
	if isLost(err) {
		log.Printf("event %s was taken over, so this attempt is undone", e.id)
	} else if err != nil {
		// The error may quote the event, so it goes to the database and not to the log.
		log.Printf("event %s failed", e.id)
		_, err = db.Exec("SELECT walpost.fail($1, $2, permanent => $3)",
			e.receipt, err.Error(), errors.Is(err, errPermanent))
		if err != nil && !isLost(err) {
			log.Printf("event %s returns when its lease ends: %v", e.id, err)
		}
	}
}

func commit(db *sql.DB, e event) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := bill(tx, e); err != nil {
		return err
	}
	if _, err := tx.Exec("SELECT walpost.ack($1)", e.receipt); err != nil {
		return err
	}
	return tx.Commit()
}

// renew uses another connection than the handler, so that each extension commits at once.
func renew(db *sql.DB, e event, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(lease / 3):
			_, err := db.Exec("SELECT walpost.extend($1, $2)", e.receipt, interval(lease))
			if isLost(err) {
				return
			}
		}
	}
}

func listen(url string, wakeup chan<- struct{}) {
	listener := pq.NewListener(url, 100*time.Millisecond, 5*time.Second, nil)
	if err := listener.Listen("walpost_worker"); err != nil {
		log.Printf("could not listen, and will only poll: %v", err)
	}
	wake(wakeup)
	for notification := range listener.Notify {
		// A nil follows a reconnection, during which notifications may have been missed.
		if notification == nil || notification.Extra == handler {
			wake(wakeup)
		}
	}
}

func wake(wakeup chan<- struct{}) {
	select {
	case wakeup <- struct{}{}:
	default:
	}
}

// isLost reports whether the receipt's event has ended, or has been taken by another worker.
func isLost(err error) bool {
	var refusal *pq.Error
	return errors.As(err, &refusal) && refusal.Code == "WP002"
}

func interval(duration time.Duration) string {
	return fmt.Sprintf("%d ms", duration.Milliseconds())
}

func setting(name string, fallback int) int {
	text, isSet := os.LookupEnv(name)
	if !isSet {
		return fallback
	}
	number, err := strconv.Atoi(text)
	if err != nil {
		log.Fatalf("%s: %v", name, err)
	}
	return number
}
