package walpost.spring;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import javax.sql.DataSource;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.Assert;
import tools.jackson.databind.ObjectMapper;

/** The calls of walpost's SQL functions for workers. Any thread may use it. */
final class Inbox {
  /** The SQLSTATE for a receipt whose event has ended, or has been taken by another worker. */
  private static final String LOST_RECEIPT = "WP002";

  record Claim(String receipt, Event<String> event) {}

  private final DataSource dataSource;
  private final JdbcTemplate jdbc;
  private final PlatformTransactionManager transactions;
  private final ObjectMapper json;
  private final Duration lease;

  Inbox(
      DataSource dataSource,
      PlatformTransactionManager transactions,
      ObjectMapper json,
      Duration lease) {
    this.dataSource = dataSource;
    this.jdbc = new JdbcTemplate(dataSource);
    this.transactions = transactions;
    this.json = json;
    this.lease = lease;
  }

  static boolean isLost(Throwable error) {
    return NestedExceptionUtils.getMostSpecificCause(error) instanceof SQLException cause
        && LOST_RECEIPT.equals(cause.getSQLState());
  }

  /** Each statement on it commits by itself, so a worker that freezes holds no lock. */
  Connection connect() throws SQLException {
    Connection connection = dataSource.getConnection();
    try {
      connection.setAutoCommit(true);
      return connection;
    } catch (SQLException e) {
      connection.close();
      throw e;
    }
  }

  Optional<Claim> claim(String handler) throws SQLException {
    try (Connection connection = connect();
        PreparedStatement statement =
            prepare(connection, "SELECT * FROM walpost.claim(?, 1, ?)", handler, lease);
        ResultSet row = statement.executeQuery()) {
      return row.next()
          ? Optional.of(new Claim(row.getString("receipt"), eventOf(row)))
          : Optional.empty();
    }
  }

  private Event<String> eventOf(ResultSet row) throws SQLException {
    Map<String, String> headers = new LinkedHashMap<>();
    for (var header : json.readTree(row.getString("headers")).properties()) {
      var value = header.getValue();
      boolean isText = value.isString() || value.isNull();
      headers.put(header.getKey(), isText ? value.stringValue(null) : value.toString());
    }
    return new Event<>(
        row.getObject("id", UUID.class),
        row.getString("type"),
        row.getString("key"),
        row.getString("topic"),
        row.getString("source"),
        row.getString("payload"),
        Collections.unmodifiableMap(headers),
        row.getInt("attempt"));
  }

  /** Commits the handler's writes together with the ack, or throws. */
  void handle(HandlerMethod handler, Claim claim) {
    new TransactionTemplate(transactions, handler.transaction())
        .executeWithoutResult(
            status -> {
              Assert.state(
                  TransactionSynchronizationManager.hasResource(dataSource),
                  "the primary transaction manager does not manage the primary DataSource");
              handler.invoke(claim.event());
              // The ack limits how long the transaction may idle, so JPA's writes go before it.
              status.flush();
              jdbc.query("SELECT walpost.ack(?)", row -> {}, claim.receipt());
            });
  }

  void fail(Claim claim, Throwable error) throws SQLException {
    Duration delay = error instanceof RetryLaterException retry ? retry.getDelay() : null;
    Throwable cause = NestedExceptionUtils.getRootCause(error);
    String text = error + (cause == null ? "" : "; caused by " + cause);
    try (Connection connection = connect()) {
      callUnlessLost(
          connection,
          "SELECT walpost.fail(?, ?, ?, ?)",
          claim.receipt(),
          text.replace("\0", ""),
          delay,
          error instanceof PermanentFailureException);
    }
  }

  void extend(Connection connection, String receipt) throws SQLException {
    callUnlessLost(connection, "SELECT walpost.extend(?, ?)", receipt, lease);
  }

  private static void callUnlessLost(Connection connection, String sql, Object... arguments)
      throws SQLException {
    try (PreparedStatement statement = prepare(connection, sql, arguments)) {
      statement.execute();
    } catch (SQLException e) {
      if (!isLost(e)) {
        throw e;
      }
    }
  }

  /** Arguments go as untyped text. PostgreSQL reads a Duration's ISO 8601 form as an interval. */
  private static PreparedStatement prepare(Connection connection, String sql, Object... arguments)
      throws SQLException {
    PreparedStatement statement = connection.prepareStatement(sql);
    for (int i = 0; i < arguments.length; i++) {
      statement.setObject(
          i + 1, arguments[i] == null ? null : arguments[i].toString(), Types.OTHER);
    }
    return statement;
  }
}
