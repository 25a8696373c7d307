package walpost.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Instant;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.transaction.IllegalTransactionStateException;
import tools.jackson.databind.json.JsonMapper;
import walpost.spring.test.RecordingOutbox;

class OutboxTest {
  record Placed(long id) {}

  private final OutboxEvent event = OutboxEvent.of("orders", new Placed(1)).withKey(7);

  @Test
  void savingOutsideTransactionIsRefused() {
    Outbox outbox = new JdbcOutbox(new SimpleDriverDataSource(), JsonMapper.shared());
    assertThrows(IllegalTransactionStateException.class, () -> outbox.save(event));
  }

  @Test
  void eventsAreRecordedReplacedAndCancelled() {
    RecordingOutbox outbox = new RecordingOutbox();
    outbox.save(event);
    UUID replaced = outbox.schedule(Instant.EPOCH, event, "remind");
    outbox.schedule(Instant.EPOCH, event, "remind");
    assertFalse(outbox.cancel(replaced));
    assertTrue(outbox.cancel("remind"));
    assertEquals(List.of(), outbox.scheduled());
    assertEquals(
        List.of(OutboxEvent.of("orders", "Placed", new Placed(1)).withKey("7")), outbox.saved());
  }
}
