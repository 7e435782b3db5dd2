package chainfuse.bridge;

import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.IOUtils;

/** The process of one subtask. `child/mod.rs` says what its two connections are for. */
final class Child {
    /** Longer than a child waits for its own operators to close. */
    private static final int PATIENCE_SECONDS = 5;

    // What the lifeline carries. `lifeline.rs` explains it.
    private static final byte DISMISSED = 0;
    private static final byte STAGED = 1;
    private static final byte NEWEST = 2;
    private static final byte REPLACED = 3;

    private final String name;
    private final Attempts attempts;
    /** One for each checkpoint that it has yet to stage, oldest first. */
    private final Queue<CompletableFuture<Void>> staging = new ConcurrentLinkedQueue<>();
    private Process process;
    private Console console;
    private Link link;
    private SocketChannel lifeline;

    Child(String name, Attempts attempts) {
        this.name = name;
        this.attempts = attempts;
    }

    /** Whether or not this succeeds, {@link #dismiss} has to follow. */
    Link start(Path executable, Map<String, String> environment) throws IOException, InterruptedException {
        // Only its owner can enter this folder, and its path is short enough for a socket.
        Path folder = Files.createTempDirectory("chainfuse-");
        try (var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            Path socket = folder.resolve("socket");
            server.bind(UnixDomainSocketAddress.of(socket));
            var command = new ProcessBuilder(executable.toString(), "flink-subtask", socket.toString());
            command.environment().putAll(environment);
            process = spawn(command);
            process.getOutputStream().close();
            console = new Console(name, process);
            process.onExit().thenRun(() -> IOUtils.closeQuietly(server));
            link = new Link(server.accept());
            lifeline = server.accept();
            Daemons.start("checkpoints of " + name, this::listen);
            return link;
        } catch (ClosedByInterruptException cancelled) {
            throw cancelled;
        } catch (ClosedChannelException exited) {
            throw new Failure(epitaph() + "\nhelp: `--executable` has to be this program, with the feature `flink`, "
                    + "and the TaskManager needs the libraries that it links");
        } finally {
            FileUtils.deleteDirectoryQuietly(folder.toFile());
        }
    }

    /** Completes once it has staged the next checkpoint. If it ends first, that fails. */
    CompletableFuture<Void> expectStaging() {
        var staged = new CompletableFuture<Void>();
        staging.add(staged);
        return staged;
    }

    boolean isAlive() {
        return process.isAlive();
    }

    /** What became of a process that has hung up. */
    String epitaph() throws InterruptedException {
        if (!process.waitFor(PATIENCE_SECONDS, TimeUnit.SECONDS)) {
            return "the process of `%s` has hung up".formatted(name);
        }
        int status = process.exitValue();
        String end = status > 128 ? "was killed by signal " + (status - 128) : "ended with status " + status;
        return "the process of `%s` %s%s".formatted(name, end, console.lastWords());
    }

    /** Ends the process, and returns when it is gone. */
    void dismiss() {
        // Flink interrupts a task that it cancels, and may do so again.
        boolean wasInterrupted = Thread.interrupted();
        if (lifeline != null) {
            IOUtils.closeQuietly(() -> tell(DISMISSED));
        }
        IOUtils.closeQuietly(link);
        if (process != null) {
            int patience = lifeline == null ? 0 : PATIENCE_SECONDS;
            process.onExit().completeOnTimeout(process, patience, TimeUnit.SECONDS).join();
            // Through the handle, which leaves its last output to be read.
            process.toHandle().destroyForcibly();
            process.onExit().completeOnTimeout(process, PATIENCE_SECONDS, TimeUnit.SECONDS).join();
        }
        IOUtils.closeAllQuietly(lifeline, console);
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
    }

    private void listen() {
        try {
            for (var message = ByteBuffer.allocate(1); lifeline.read(message.clear()) > 0; ) {
                if (message.get(0) == STAGED) {
                    staging.remove().complete(null);
                } else {
                    tell(attempts.isNewest() ? NEWEST : REPLACED);
                }
            }
        } catch (IOException | InterruptedException gone) {
            // Its task hears of that on the other connection.
        }
        // The task gets the time to fail with the child's own error, which says more than that of a checkpoint.
        staging.forEach(staged -> staged.orTimeout(PATIENCE_SECONDS, TimeUnit.SECONDS));
    }

    private void tell(byte message) throws IOException {
        lifeline.write(ByteBuffer.wrap(new byte[] {message}));
    }

    /** A file is busy while a process that another thread is starting still shares it for writing. */
    private static Process spawn(ProcessBuilder command) throws InterruptedException {
        for (int attempt = 1; ; attempt++) {
            try {
                return command.start();
            } catch (IOException error) {
                if (attempt == 10) {
                    throw new Failure(error.getMessage() + "\nhelp: the TaskManager needs the executable's dynamic "
                            + "loader, and a `process.taskmanager.working-dir` that is not mounted `noexec`");
                }
                Thread.sleep(50);
            }
        }
    }
}
