import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Counts the values of the topic "words" into "counts", exactly once, through a repartition topic
 * and a RocksDB store. Its arguments are the brokers and a folder for the store. It runs until its
 * standard input ends, and exits with 1 on any error that Kafka Streams does not recover from.
 */
public class WordCount {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("application.id", "word-count");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("replication.factor", "3");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Every change of a count is written, so that a reader can tell a gap or a repeat.
        settings.put("statestore.cache.max.bytes", "0");
        // A killed instance's partitions and transaction are given up soon.
        settings.put("consumer.session.timeout.ms", "3000");
        settings.put("consumer.heartbeat.interval.ms", "300");
        settings.put("producer.transaction.timeout.ms", "5000");

        var topology = new StreamsBuilder();
        topology.<String, String>stream("words")
                .groupBy((key, word) -> word)
                .count(Materialized.as("totals"))
                .toStream()
                .mapValues(count -> count.toString())
                .to("counts");

        try (var streams = new KafkaStreams(topology.build(), settings)) {
            streams.setUncaughtExceptionHandler(error -> {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
                return null;
            });
            streams.start();
            System.in.readAllBytes();
        }
    }
}
