package walpost.spring;

import java.time.Duration;

/** Throw it from a handler to fail this attempt and choose the delay before the next. */
public class RetryLaterException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Duration delay;

  /** The message becomes the event's last error. */
  public RetryLaterException(String message, Duration delay) {
    super(message);
    this.delay = delay;
  }

  public Duration getDelay() {
    return delay;
  }
}
