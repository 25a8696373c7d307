package walpost.spring;

import java.sql.Types;
import java.time.Instant;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.Collectors;
import javax.sql.DataSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import tools.jackson.databind.ObjectMapper;

final class JdbcOutbox implements Outbox {
  private final JdbcTemplate jdbc;
  private final ObjectMapper json;

  JdbcOutbox(DataSource dataSource, ObjectMapper json) {
    this.jdbc = new JdbcTemplate(dataSource);
    this.json = json;
  }

  @Override
  public UUID save(OutboxEvent event) {
    return call("save", argumentsOf(event), UUID.class);
  }

  @Override
  public UUID schedule(Instant deliverAt, OutboxEvent event, String name) {
    Map<String, Object> arguments = argumentsOf(event);
    arguments.put("deliver_at", Objects.requireNonNull(deliverAt, "deliverAt"));
    arguments.put("name", name);
    return call("schedule", arguments, UUID.class);
  }

  @Override
  public boolean cancel(UUID id) {
    return call("cancel", Map.of("id", id), Boolean.class);
  }

  @Override
  public boolean cancel(String name) {
    return call("cancel", Map.of("name", name), Boolean.class);
  }

  private Map<String, Object> argumentsOf(OutboxEvent event) {
    Map<String, Object> arguments = new LinkedHashMap<>();
    Object payload = event.payload();
    arguments.put("destination", event.destination());
    arguments.put("type", event.type());
    arguments.put(
        "payload", payload instanceof String ? payload : json.writeValueAsString(payload));
    arguments.put("aggregatetype", event.aggregateType());
    arguments.put("aggregateid", event.key());
    arguments.put("outbox", event.outbox());
    if (!event.headers().isEmpty()) {
      arguments.put("headers", json.writeValueAsString(event.headers()));
    }
    return arguments;
  }

  /** Null arguments are left out, and the others go as untyped text for PostgreSQL to convert. */
  private <T> T call(String function, Map<String, Object> arguments, Class<T> result) {
    // Without a transaction the event would commit alone, whatever became of the business change.
    if (!TransactionSynchronizationManager.isActualTransactionActive()) {
      throw new IllegalTransactionStateException(
          "Outbox." + function + " needs a transaction; call it from a @Transactional method");
    }
    Map<String, Object> given = new LinkedHashMap<>(arguments);
    given.values().removeIf(Objects::isNull);
    String named =
        given.keySet().stream().map(name -> name + " => ?").collect(Collectors.joining(", "));
    Object[] values = given.values().stream().map(Object::toString).toArray();
    int[] types = new int[values.length];
    Arrays.fill(types, Types.OTHER);
    return jdbc.queryForObject(
        "SELECT walpost." + function + "(" + named + ")", values, types, result);
  }
}
