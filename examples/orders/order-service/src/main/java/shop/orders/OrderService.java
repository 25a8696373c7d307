package shop.orders;

import java.math.BigDecimal;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import walpost.spring.Outbox;
import walpost.spring.OutboxEvent;

/** Takes orders over HTTP. Each order commits together with its event. */
@SpringBootApplication
@RestController
public class OrderService {
  record OrderPlaced(long id, BigDecimal total) {}

  private final JdbcClient db;
  private final Outbox outbox;

  OrderService(JdbcClient db, Outbox outbox) {
    this.db = db;
    this.outbox = outbox;
  }

  @PostMapping("/orders")
  @Transactional
  String place(@RequestParam String customer, @RequestParam BigDecimal total) {
    long id =
        db.sql("INSERT INTO orders (customer, total) VALUES (?, ?) RETURNING id")
            .params(customer, total)
            .query(Long.class)
            .single();
    outbox.save(OutboxEvent.of("orders", new OrderPlaced(id, total)).withKey(customer));
    return "placed order " + id + "\n";
  }

  /** Starts the service. */
  public static void main(String[] arguments) {
    SpringApplication.run(OrderService.class, arguments);
  }
}
