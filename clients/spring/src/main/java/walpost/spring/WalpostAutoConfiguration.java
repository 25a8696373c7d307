package walpost.spring;

import java.util.List;
import javax.sql.DataSource;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.transaction.PlatformTransactionManager;
import tools.jackson.databind.json.JsonMapper;

/** Provides the {@link Outbox} bean, and runs the {@link WalpostHandler} methods. */
@AutoConfiguration
@EnableConfigurationProperties(WalpostProperties.class)
public class WalpostAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  Outbox walpostOutbox(DataSource dataSource, JsonMapper json) {
    return new JdbcOutbox(dataSource, json);
  }

  @Bean
  Worker walpostWorker(
      ConfigurableListableBeanFactory beans,
      DataSource dataSource,
      PlatformTransactionManager transactions,
      JsonMapper json,
      WalpostProperties properties) {
    return new Worker(
        () -> properties.enabled() ? HandlerMethod.findAll(beans, json) : List.of(),
        new Inbox(dataSource, transactions, json, properties.lease()),
        properties);
  }
}
