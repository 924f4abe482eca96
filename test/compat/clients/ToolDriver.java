import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, which saves seconds for each.
 *
 * <p>A request is a line of base64 words: the main class, its input and its arguments. The answer
 * is a line with the exit status, and the output and the error output in base64.
 */
public class ToolDriver {
    private static final ByteArrayOutputStream output = new ByteArrayOutputStream();
    private static final ByteArrayOutputStream errors = new ByteArrayOutputStream();
    private static Integer status;

    private static class Exited extends Error {}

    /** A tool may close its output, and the next one still needs it. */
    private static PrintStream lasting(ByteArrayOutputStream buffer) {
        return new PrintStream(buffer, true, StandardCharsets.UTF_8) {
            @Override
            public void close() {}
        };
    }

    public static void main(String[] unused) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in));
        var answers = System.out;
        System.setOut(lasting(output));
        System.setErr(lasting(errors));
        Exit.setShutdownHookAdder((name, hook) -> {});
        Exit.setExitProcedure((code, message) -> {
            // A tool that catches the error below exits a second time.
            if (status == null) {
                answer(answers, code);
            }
            throw new Exited();
        });
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = Arrays.stream(line.split(" ", -1))
                    .map(word -> new String(Base64.getDecoder().decode(word), StandardCharsets.UTF_8))
                    .toArray(String[]::new);
            status = null;
            output.reset();
            errors.reset();
            System.setIn(new ByteArrayInputStream(words[1].getBytes(StandardCharsets.UTF_8)));
            int code = 0;
            try {
                Object arguments = Arrays.copyOfRange(words, 2, words.length);
                Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
            } catch (InvocationTargetException thrown) {
                thrown.getCause().printStackTrace();
                code = 1;
            }
            if (status == null) {
                answer(answers, code);
            }
        }
        Runtime.getRuntime().halt(0);
    }

    private static void answer(PrintStream answers, int code) {
        status = code;
        var base64 = Base64.getEncoder();
        answers.println(code + " " + base64.encodeToString(output.toByteArray()) + " " + base64.encodeToString(errors.toByteArray()));
        answers.flush();
    }
}
