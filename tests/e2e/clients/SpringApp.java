package app;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import org.springframework.boot.ApplicationArguments;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Transactional;
import walpost.spring.Event;
import walpost.spring.Outbox;
import walpost.spring.OutboxEvent;
import walpost.spring.RetryLaterException;
import walpost.spring.WalpostHandler;

/** Uses the parts of the starter that the examples do not. See test_spring_starter.py. */
@SpringBootApplication
public class SpringApp implements ApplicationRunner {
  private final JdbcTemplate jdbc;
  private final Outbox outbox;

  SpringApp(JdbcTemplate jdbc, Outbox outbox) {
    this.jdbc = jdbc;
    this.outbox = outbox;
  }

  private static OutboxEvent event(String type) {
    return OutboxEvent.of("orders", type, Map.of("text", "it's ?"));
  }

  @Override
  @Transactional
  public void run(ApplicationArguments arguments) {
    Instant tomorrow = Instant.now().plus(Duration.ofDays(1));
    outbox.save(event("Saved").withKey(7).withHeader("tenant", "a").withOutbox("outbox"));
    outbox.save(event("Later"));
    outbox.save(event("Checked"));
    outbox.schedule(tomorrow, event("Replaced"), "due");
    outbox.schedule(Instant.now(), event("Due"), "due");
    outbox.schedule(tomorrow, event("Withdrawn"), "withdrawn");
    if (!outbox.cancel(outbox.schedule(tomorrow, event("Cancelled")))
        || !outbox.cancel("withdrawn")
        || outbox.cancel("other")) {
      throw new IllegalStateException("cancel gave a wrong answer");
    }
  }

  @WalpostHandler(value = "billing", concurrency = 1)
  @Transactional(isolation = Isolation.SERIALIZABLE)
  void handle(Event<Map<String, String>> event) throws IOException {
    jdbc.update(
        "INSERT INTO seen VALUES (?, ?, ?, ?, current_setting('transaction_isolation'))",
        event.type(),
        event.key(),
        event.payload().get("text"),
        event.headers().get("tenant"));
    if (event.type().equals("Later")) {
      throw new RetryLaterException("closed today", Duration.ofDays(1));
    }
    if (event.type().equals("Checked")) {
      throw new IOException("disk full");
    }
  }

  public static void main(String[] arguments) {
    SpringApplication.run(SpringApp.class, arguments);
  }
}
