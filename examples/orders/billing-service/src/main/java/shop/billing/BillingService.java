package shop.billing;

import java.math.BigDecimal;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.annotation.Transactional;
import walpost.spring.Event;
import walpost.spring.WalpostHandler;

/** Writes one invoice for each order. */
@SpringBootApplication
public class BillingService {
  record OrderPlaced(long id, BigDecimal total) {}

  private final JdbcClient db;

  BillingService(JdbcClient db) {
    this.db = db;
  }

  @WalpostHandler("billing")
  @Transactional
  void bill(Event<OrderPlaced> event) {
    db.sql("INSERT INTO invoice (order_id, customer, total) VALUES (?, ?, ?)")
        .params(event.payload().id(), event.key(), event.payload().total())
        .update();
  }

  /** Starts the service. */
  public static void main(String[] arguments) {
    SpringApplication.run(BillingService.class, arguments);
  }
}
