import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.support.serializer.JsonDeserializer;
import org.springframework.kafka.support.serializer.JsonSerializer;

/**
 * Reads COUNT envelopes from topic FROM as a Spring service does, prints each, and sends it on to
 * topic TO as the starter does. Arguments: BROKER FROM TO COUNT.
 */
public class Envelopes {
    public record Envelope<T>(
            UUID id, String type, String source, Instant time, T event, Map<String, String> headers) {}

    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0], "group.id", args[1], "auto.offset.reset", "earliest");
        var out = new PrintStream(System.out, true, UTF_8);
        var values = new JsonDeserializer<Envelope<?>>(Envelope.class);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), values);
                var producer = new KafkaProducer<>(
                        settings, new StringSerializer(), new JsonSerializer<Object>())) {
            consumer.subscribe(List.of(args[1]));
            for (int left = Integer.parseInt(args[3]); left > 0; ) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var envelope = record.value();
                    out.println(new ObjectMapper().writeValueAsString(List.of(
                            envelope.id(), envelope.type(), envelope.source(),
                            envelope.time().toString(), envelope.event(), envelope.headers())));
                    producer.send(new ProducerRecord<>(args[2], envelope.type(), envelope)).get();
                    left--;
                }
            }
        }
    }
}
