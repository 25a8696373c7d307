package walpost.spring;

/** Throw it from a handler to make the event dead without further attempts. */
public class PermanentFailureException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The message becomes the event's last error. */
  public PermanentFailureException(String message) {
    super(message);
  }

  /** The message becomes the event's last error. */
  public PermanentFailureException(String message, Throwable cause) {
    super(message, cause);
  }
}
