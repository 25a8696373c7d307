package walpost.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static walpost.spring.test.TestEvents.deliver;
import static walpost.spring.test.TestEvents.event;

import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import tools.jackson.databind.json.JsonMapper;

class HandlerMethodTest {
  record Order(long id, BigDecimal total) {}

  private final List<Object> seen = new ArrayList<>();

  @WalpostHandler("event")
  void onEvent(Event<Order> event) {
    seen.add(event.key());
    seen.add(event.payload());
  }

  @WalpostHandler("list")
  void onList(List<Order> orders) {
    seen.addAll(orders);
  }

  @WalpostHandler("text")
  void onText(String text) {
    seen.add(text);
  }

  @Test
  void payloadTakesTheTypeOfTheParameter() {
    deliver(this, "event", event("ann", "{\"id\": 1, \"total\": 0.10, \"new\": true}"));
    deliver(this, "list", event(null, "[{\"id\": 2}]"));
    deliver(this, "text", event(null, "not JSON"));
    Order first = new Order(1, new BigDecimal("0.10"));
    assertEquals(List.of("ann", first, new Order(2, null), "not JSON"), seen);
  }

  @Test
  void unreadablePayloadFailsForGood() {
    assertThrows(PermanentFailureException.class, () -> deliver(this, "event", event(null, "{")));
  }

  @Test
  void transactionHasTheIsolationThatTheMethodAsksFor() {
    Object bean =
        new Object() {
          @WalpostHandler("a")
          @Transactional(isolation = Isolation.SERIALIZABLE)
          void handle(String text) {}
        };
    HandlerMethod handler = HandlerMethod.of(bean, JsonMapper.shared()).get(0);
    assertEquals(
        TransactionDefinition.ISOLATION_SERIALIZABLE, handler.transaction().getIsolationLevel());
  }

  @Test
  void methodWhoseWorkWouldEscapeTheTransactionIsRefused() {
    List<Object> beans =
        List.of(
            new Object() {
              @WalpostHandler("a")
              @Transactional(propagation = Propagation.REQUIRES_NEW)
              void handle(String text) {}
            },
            new Object() {
              @WalpostHandler("a")
              @Async
              void handle(String text) {}
            },
            new Object() {
              @WalpostHandler("a")
              Future<String> handle(String text) {
                return null;
              }
            });
    for (Object bean : beans) {
      assertThrows(IllegalStateException.class, () -> HandlerMethod.of(bean, JsonMapper.shared()));
    }
  }
}
