package walpost.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Marks a bean's method that handles the events of a worker handler.
 *
 * <p>The method takes an {@link Event} or only its payload, and returns nothing. It runs in a
 * transaction that also acknowledges the event, so its writes happen exactly once. Any exception
 * rolls that transaction back.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface WalpostHandler {
  /** The name in {@code [handler NAME]}. */
  String value();

  /** How many events run at once. The default, 0, means {@code walpost.concurrency}. */
  int concurrency() default 0;
}
