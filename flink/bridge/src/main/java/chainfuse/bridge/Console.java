package chainfuse.bridge;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.util.function.ThrowingRunnable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Takes a child's standard output to the TaskManager's, and its standard error to the log. */
final class Console implements AutoCloseable {
    private static final Logger LOG = LoggerFactory.getLogger("chainfuse");
    private static final int LAST_LINES = 5;

    private final Deque<String> lastLines = new ArrayDeque<>();
    private final CompletableFuture<Void> copied;

    Console(String name, Process child) {
        copied = CompletableFuture.allOf(
                onThread("stdout of " + name, () -> copyLines(child.getInputStream(), System.out)),
                onThread("stderr of " + name, () -> log(name, child.errorReader(StandardCharsets.UTF_8))));
    }

    /** The end of its standard error, indented under a message. */
    String lastWords() {
        close();
        synchronized (lastLines) {
            return String.join("", lastLines);
        }
    }

    /** Waits for the rest of the output, but not for processes of the child's own that hold the pipes. */
    @Override
    public void close() {
        copied.copy().completeOnTimeout(null, 5, TimeUnit.SECONDS).join();
    }

    /** Writes whole lines at a time, so that those of several children do not mix. */
    static void copyLines(InputStream from, PrintStream to) throws IOException {
        var pending = new ByteArrayOutputStream();
        byte[] buffer = new byte[64 << 10];
        for (int count; (count = from.read(buffer)) >= 0; ) {
            int end = count;
            while (end > 0 && buffer[end - 1] != '\n') {
                end--;
            }
            if (end > 0) {
                pending.write(buffer, 0, end);
                pending.writeTo(to);
                pending.reset();
                to.flush();
            }
            pending.write(buffer, end, count - end);
        }
        pending.writeTo(to);
        to.flush();
    }

    private void log(String name, BufferedReader errors) throws IOException {
        for (String line; (line = errors.readLine()) != null; ) {
            String[] words = line.stripLeading().split(" ", 2);
            String message = words[words.length - 1];
            switch (words[0]) {
                case "ERROR" -> LOG.error("{}: {}", name, message);
                case "WARN" -> LOG.warn("{}: {}", name, message);
                case "INFO" -> LOG.info("{}: {}", name, message);
                default -> LOG.info("{}: {}", name, line);
            }
            synchronized (lastLines) {
                lastLines.addLast("\n  " + line);
                if (lastLines.size() > LAST_LINES) {
                    lastLines.removeFirst();
                }
            }
        }
    }

    private static CompletableFuture<Void> onThread(String name, ThrowingRunnable<IOException> copy) {
        return CompletableFuture.runAsync(ThrowingRunnable.unchecked(copy), work -> Daemons.start(name, work))
                .exceptionally(closed -> null);
    }
}
