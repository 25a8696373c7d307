package walpost.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.postgresql.PGConnection;
import org.postgresql.PGNotification;
import org.springframework.context.SmartLifecycle;
import org.springframework.util.Assert;

/**
 * Runs the handlers' threads, and one more that renews their leases and listens for new events.
 * That one keeps a connection, so that busy handlers cannot starve it of one.
 */
final class Worker implements SmartLifecycle {
  private static final Log LOG = LogFactory.getLog(Worker.class);
  private static final long RECONNECT_DELAY_MS = 1000;
  private static final int LISTEN_MS = 250;

  private final Supplier<List<HandlerMethod>> handlers;
  private final Inbox inbox;
  private final WalpostProperties properties;
  private final Map<String, BlockingQueue<Boolean>> wakeups = new ConcurrentHashMap<>();

  /** For each running receipt, the System.nanoTime() at which its attempt began. */
  private final Map<String, Long> running = new ConcurrentHashMap<>();

  private volatile CountDownLatch stopping = new CountDownLatch(0);
  private volatile Thread leaseKeeper;

  Worker(Supplier<List<HandlerMethod>> handlers, Inbox inbox, WalpostProperties properties) {
    this.handlers = handlers;
    this.inbox = inbox;
    this.properties = properties;
  }

  @Override
  public void start() {
    List<Thread> threads = new ArrayList<>();
    wakeups.clear();
    for (HandlerMethod handler : handlers.get()) {
      Assert.state(
          wakeups.put(handler.name(), new ArrayBlockingQueue<>(1)) == null,
          () -> "two methods have @WalpostHandler(\"" + handler.name() + "\")");
      for (int i = 0; i < handler.concurrency(properties.concurrency()); i++) {
        threads.add(new Thread(() -> work(handler), "walpost-" + handler.name() + "-" + i));
      }
    }
    if (threads.isEmpty()) {
      return;
    }
    stopping = new CountDownLatch(1);
    threads.forEach(Thread::start);
    leaseKeeper = new Thread(() -> keepLeases(threads), "walpost-leases");
    leaseKeeper.start();
  }

  @Override
  public boolean isRunning() {
    return stopping.getCount() > 0;
  }

  /** Spring waits for the callback up to spring.lifecycle.timeout-per-shutdown-phase. */
  @Override
  public void stop(Runnable callback) {
    Thread waiter =
        new Thread(
            () -> {
              stop();
              callback.run();
            },
            "walpost-stop");
    waiter.setDaemon(true);
    waiter.start();
  }

  @Override
  public void stop() {
    stopping.countDown();
    LOG.info("stopping");
    try {
      leaseKeeper.join();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void work(HandlerMethod handler) {
    BlockingQueue<Boolean> wakeup = wakeups.get(handler.name());
    while (isRunning()) {
      try {
        Optional<Inbox.Claim> claim = inbox.claim(handler.name());
        if (claim.isPresent()) {
          // More events may be waiting, so an idle thread looks too.
          wakeup.offer(true);
          attempt(handler, claim.get());
        } else {
          wakeup.poll(properties.pollInterval().toMillis(), TimeUnit.MILLISECONDS);
        }
      } catch (InterruptedException e) {
        LOG.debug("only a stop ends this thread, so its interruption is ignored");
      } catch (SQLException | RuntimeException e) {
        LOG.error(
            "handler " + handler.name() + " could not use the inbox, and will try again: " + e);
        pause(RECONNECT_DELAY_MS);
      }
    }
    wakeup.offer(true);
  }

  private void attempt(HandlerMethod handler, Inbox.Claim claim) throws SQLException {
    running.put(claim.receipt(), System.nanoTime());
    try {
      inbox.handle(handler, claim);
    } catch (RuntimeException | Error e) {
      String event = "event " + claim.event().id() + " of handler " + handler.name();
      if (Inbox.isLost(e)) {
        LOG.warn(event + " was taken over, so this attempt is undone");
        return;
      }
      // An exception's message may quote the event, so it is logged only at the level DEBUG.
      LOG.warn(event + " failed with " + e.getClass().getName());
      LOG.debug("the cause of that failure", e);
      inbox.fail(claim, e);
    } finally {
      running.remove(claim.receipt());
    }
  }

  private void keepLeases(List<Thread> threads) {
    while (threads.stream().anyMatch(Thread::isAlive)) {
      try (Connection connection = inbox.connect()) {
        keepLeasesOn(connection, threads);
      } catch (SQLException | RuntimeException e) {
        LOG.warn("could not renew leases, and will try again: " + e);
        wakeAll();
        pause(Math.min(RECONNECT_DELAY_MS, properties.lease().toMillis() / 10));
      }
    }
  }

  private void keepLeasesOn(Connection connection, List<Thread> threads) throws SQLException {
    PGConnection driver = connection.unwrap(PGConnection.class);
    try {
      if (properties.listen()) {
        execute(connection, "LISTEN walpost_worker");
      }
      wakeAll();
      long nextRenewal = System.nanoTime();
      while (threads.stream().anyMatch(Thread::isAlive)) {
        if (System.nanoTime() - nextRenewal >= 0) {
          nextRenewal = System.nanoTime() + properties.lease().toNanos() / 3;
          renew(connection);
        }
        for (PGNotification notification : driver.getNotifications(LISTEN_MS)) {
          Optional.ofNullable(wakeups.get(notification.getParameter()))
              .ifPresent(wakeup -> wakeup.offer(true));
        }
        if (!isRunning()) {
          wakeAll();
        }
      }
    } finally {
      // The pool cannot see an error of getNotifications(). This statement shows it a broken
      // connection, and keeps a sound one from collecting notifications for ever.
      execute(connection, "UNLISTEN walpost_worker");
    }
  }

  private void renew(Connection connection) throws SQLException {
    for (Map.Entry<String, Long> attempt : running.entrySet()) {
      if (System.nanoTime() - attempt.getValue() < properties.timeout().toNanos()) {
        inbox.extend(connection, attempt.getKey());
      }
    }
  }

  private void wakeAll() {
    wakeups.values().forEach(wakeup -> wakeup.offer(true));
  }

  private static void execute(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }

  private static void pause(long ms) {
    try {
      Thread.sleep(ms);
    } catch (InterruptedException e) {
      LOG.debug("only a stop ends this thread, so its interruption is ignored");
    }
  }
}
