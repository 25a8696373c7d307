package walpost.spring;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.Assert;

/**
 * The worker's settings.
 *
 * @param enabled whether this application takes events
 * @param concurrency how many events each handler runs at once, unless its annotation says
 * @param lease how long an event stays with a worker that has died or frozen
 * @param timeout how long a lease is renewed; after that, another worker may take the event
 * @param pollInterval how often an idle worker looks for events
 * @param listen whether NOTIFY wakes the worker too; turn it off behind a transaction pooler
 */
@ConfigurationProperties("walpost")
public record WalpostProperties(
    @DefaultValue("true") boolean enabled,
    @DefaultValue("4") int concurrency,
    @DefaultValue("30s") Duration lease,
    @DefaultValue("15m") Duration timeout,
    @DefaultValue("1s") Duration pollInterval,
    @DefaultValue("true") boolean listen) {

  /** Spring reads a number with no unit as milliseconds, which no lease is meant to be. */
  public WalpostProperties {
    Assert.isTrue(concurrency > 0, "walpost.concurrency must be at least 1");
    Assert.isTrue(lease.toSeconds() > 0, "walpost.lease must be at least 1s");
    Assert.isTrue(timeout.toSeconds() > 0, "walpost.timeout must be at least 1s");
    Assert.isTrue(pollInterval.toMillis() > 0, "walpost.poll-interval must be positive");
  }
}
