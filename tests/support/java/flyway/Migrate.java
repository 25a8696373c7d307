import org.flywaydb.core.Flyway;

/** Takes pairs of a JDBC URL and a folder, applies each, and prints how many scripts ran. */
public class Migrate {
    public static void main(String[] args) {
        for (int i = 0; i < args.length; i += 2) {
            Flyway flyway = Flyway.configure()
                    .dataSource(args[i], "postgres", "")
                    .locations("filesystem:" + args[i + 1])
                    .loggers("org.flywaydb.core.internal.logging.javautil.JavaUtilLogCreator")
                    .load();
            System.out.println(flyway.migrate().migrationsExecuted);
        }
    }
}
