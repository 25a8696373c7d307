package walpost.spring.test;

import java.util.Map;
import java.util.UUID;
import tools.jackson.databind.json.JsonMapper;
import walpost.spring.Event;
import walpost.spring.HandlerMethod;

/** Events for the unit tests of handlers. They need neither Spring nor a database. */
public final class TestEvents {
  private TestEvents() {}

  /** Returns a first attempt at an event with a new id. The key may be null. */
  public static <T> Event<T> event(String key, T payload) {
    String type = payload.getClass().getSimpleName();
    return new Event<>(UUID.randomUUID(), type, key, "test", "test", payload, Map.of(), 1);
  }

  /** Runs a bean's handler on a payload as it would arrive, read by Jackson's default mapper. */
  public static void deliver(Object bean, String handler, Event<String> event) {
    HandlerMethod.of(bean, JsonMapper.shared()).stream()
        .filter(method -> method.name().equals(handler))
        .findFirst()
        .orElseThrow(() -> new IllegalArgumentException("the bean has no handler " + handler))
        .invoke(event);
  }
}
