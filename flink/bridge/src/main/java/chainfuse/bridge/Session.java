package chainfuse.bridge;

import java.io.IOException;
import java.io.Serializable;
import java.nio.channels.ClosedSelectorException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.streaming.runtime.tasks.mailbox.TaskMailbox;
import org.apache.flink.util.function.ThrowingRunnable;

/**
 * One task and its child, which all the shells of its chain share.
 *
 * <p>Flink calls each shell in turn for a barrier or an end. The first call does it for the whole chain.
 * Everything here runs on the task's thread, but for a watcher that sends mail when the child has output.
 */
final class Session {
    /**
     * What the submitting JVM has found out for the tasks and the coordinators. Each text may be null.
     *
     * @param follows the time that every stamp has to be after, whatever the JobManager's clock says
     * @param unresolved why the job has nothing that it may start from
     */
    record Terms(
            String identity,
            String origin,
            String localSavepoint,
            long follows,
            String unresolved,
            String checkpointFolder,
            boolean restartsOnErrors,
            boolean isCheckpointed)
            implements Serializable {}

    /** A task has its thread to itself, and creates its operators there. */
    private static final ThreadLocal<Session> OF_TASK = new ThreadLocal<>();

    final Rendezvous rendezvous;

    private final StreamTask<?, ?> task;
    private final Terms terms;
    private final Layout layout;
    private final Map<Integer, Member> members = new HashMap<>();
    private final Outputs outputs;
    private final MailboxExecutor mailbox;
    private final Child child;
    /** Null in a job with checkpoints, whose last one publishes its output, and in a stage that others wait for. */
    private final Ballot ballot;

    private Path folder;
    private Path stagingFolder;
    private CompletableFuture<Path> staged;
    private Link link;
    private Thread watcher;
    private int opened;
    private long lastBarrier = -1;
    private long lastCommit = -1;
    /** The number under which the child has prepared its last output for the ballot. */
    private long prepared = -1;
    private boolean isStopping;
    private boolean isFinished;
    private boolean isClosed;

    private Session(StreamTask<?, ?> task, Terms terms) throws IOException, InterruptedException {
        this.task = task;
        this.terms = terms;
        layout = Layout.packed();
        rendezvous = new Rendezvous(task.getEnvironment(), layout);
        outputs = new Outputs(task);
        boolean votes = layout.batch() ? outputs.isEmpty() : !terms.isCheckpointed();
        ballot = votes ? new Ballot(task.getEnvironment(), layout) : null;
        mailbox = task.getMailboxExecutorFactory().createExecutor(TaskMailbox.MIN_PRIORITY);
        child = new Child(task.getEnvironment().getTaskInfo().getTaskNameWithSubtasks(), new Attempts(task.getEnvironment(), this::isGivingUp));
    }

    static Session join(StreamTask<?, ?> task, Terms terms, Member member) {
        if (OF_TASK.get() == null) {
            ThrowingRunnable.unchecked(() -> OF_TASK.set(new Session(task, terms))).run();
        }
        Session session = OF_TASK.get();
        session.members.put(member.node.index(), member);
        session.outputs.claim(member);
        return session;
    }

    /** Starts the child once every shell has its state. */
    void open() throws Exception {
        if (++opened < members.size()) {
            return;
        }
        if (terms.unresolved() != null) {
            throw Failure.forGood(terms.unresolved());
        }
        Environment env = task.getEnvironment();
        boolean isRestored = members.values().stream().anyMatch(member -> member.downloads.isRestored());
        talk(() -> {
            folder = Unpacked.acquire(layout, env.getTaskManagerInfo().getTmpWorkingDirectory().toPath());
            String savepoint = isRestored ? null : terms.localSavepoint();
            int node = members.keySet().iterator().next();
            byte[] assignment = Assignment.of(task, node, folder, outputs, terms.isCheckpointed(), savepoint);
            link = child.start(folder.resolve(layout.executable()), layout.environment());
            link.send(new Frame(Frame.Kind.START, 0, Frame.VERSION, assignment), this::pump);
        });
        for (Member member : members.values()) {
            member.downloads.offer(this::send);
        }
        stagingFolder = Path.of(ask(Frame.Kind.OPEN, 0).text());
        watcher = Daemons.start("output of " + env.getTaskInfo().getTaskNameWithSubtasks(), this::watch);
    }

    void deliver(byte[] batch) throws Exception {
        send(new Frame(Frame.Kind.BATCH, 0, 0, batch));
    }

    /** Emits all that the child has made of the batches so far, and has it save its state. */
    void barrier(long checkpoint) throws Exception {
        if (checkpoint > lastBarrier) {
            lastBarrier = checkpoint;
            staged = child.expectStaging().thenApply(done -> stagingFolder);
            ask(Frame.Kind.BARRIER, checkpoint);
        }
    }

    /** Completes with the folder that has the state of the last barrier. */
    CompletableFuture<Path> staged() {
        return staged;
    }

    void commit(long checkpoint) throws Exception {
        if (checkpoint > lastCommit) {
            lastCommit = checkpoint;
            members.values().forEach(member -> member.uploads.confirm(checkpoint));
            send(new Frame(Frame.Kind.COMMIT, checkpoint));
        }
    }

    void stop(boolean drain) throws Exception {
        isStopping = true;
        send(new Frame(Frame.Kind.STOP, drain ? 1 : 0));
    }

    void finish() throws Exception {
        if (!isFinished) {
            isFinished = true;
            ask(Frame.Kind.FINISH, 0);
            if (ballot != null) {
                // No barrier that Flink may still send has a lower number.
                long number = Math.max(lastBarrier, 0) + 1;
                ask(Frame.Kind.PREPARE, number);
                prepared = number;
                ballot.cast(Ballot.Vote.PREPARED);
            }
        }
    }

    /** The wait for other tasks is here, since Flink ends their input only after {@link #finish} has returned. */
    void close() throws Exception {
        if (isClosed) {
            return;
        }
        isClosed = true;
        try {
            // The savepoint of a job that is drained has committed its output already.
            boolean publishes = prepared > lastCommit && ballot.awaitCommit(() -> isGivingUp() || !child.isAlive());
            if (publishes) {
                commit(prepared);
            }
            if (publishes || watcher != null && !isGivingUp()) {
                ask(Frame.Kind.CLOSE, 0);
            }
        } finally {
            rendezvous.close();
            child.dismiss();
            if (watcher != null) {
                watcher.interrupt();
            }
            if (folder != null) {
                Unpacked.release();
            }
        }
    }

    private boolean isGivingUp() {
        return task.isCanceled() || task.isFailing();
    }

    /** A child lists the splits of a source only if it has no position to go on from, and the source has not ended. */
    private void refuseToStartAnew(Layout.Node source) throws InterruptedException {
        if (source.replays()) {
            return;
        }
        Environment env = task.getEnvironment();
        var start = new Milestone(env, "start-of-source-" + source.index());
        if (env.getTaskInfo().getAttemptNumber() > 0 || start.wasPassed()) {
            throw Failure.forGood("""
                    the source `%s` cannot replay, so a restart would skip or repeat its records
                    help: read from files or Kafka; a source that ends early needs only a `uid`, under which \
                    checkpoints note its end""".formatted(source.name()));
        }
        start.pass();
    }

    private void send(Frame frame) throws Exception {
        talk(() -> link.send(frame, this::pump));
    }

    /** Returns at the answer, since what follows a barrier there has to follow it in Flink too. */
    private Frame ask(Frame.Kind kind, long number) throws Exception {
        var last = new AtomicReference<Frame>();
        send(new Frame(kind, number));
        talk(() -> {
            for (last.set(link.take()); last.get().kind() != kind; last.set(link.take())) {
                handle(last.get());
            }
        });
        // The watcher cannot see what has been read along with the answer.
        try {
            if (!isClosed) {
                mailbox.execute(() -> talk(this::pump), "the rest of the child's output");
            }
        } catch (RejectedExecutionException ending) {
            // A barrier may be among a task's last mail. Closing reads what is left.
        }
        return last.get();
    }

    /** Handles one buffer of output at most, so that a busy child starves neither input nor mail. */
    private void pump() throws Exception {
        handleBuffered();
        link.read();
        handleBuffered();
    }

    private void handleBuffered() throws Exception {
        for (Frame frame; (frame = link.next()) != null; ) {
            handle(frame);
        }
    }

    private void handle(Frame frame) throws Exception {
        switch (frame.kind()) {
            case BATCH -> outputs.emit(frame.subject(), frame.body());
            case FETCH -> {
                members.get(frame.subject()).downloads.fetch(Layout.JSON.readValue(frame.body(), Downloads.Request.class));
                link.send(new Frame(Frame.Kind.FETCH, 0), this::pump);
            }
            case RESTORED -> Watermarks.publish(task.getEnvironment(), frame.number());
            case READER -> {
                long watermark = Watermarks.ofReader(task.getEnvironment(), frame.subject());
                link.send(new Frame(Frame.Kind.READER, watermark), this::pump);
            }
            case SPLITS -> {
                refuseToStartAnew(members.get(frame.subject()).node);
                byte[] agreed = rendezvous.agreeOnSplits(frame.subject(), frame.body());
                link.send(new Frame(Frame.Kind.SPLITS, frame.subject(), 0, agreed), this::pump);
            }
            case EXHAUSTED -> {
                if (layout.batch()) {
                    rendezvous.allEnded.complete(null);
                } else if (!isStopping) {
                    rendezvous.awaitOtherSources();
                }
            }
            case METRICS -> {
                var report = Layout.JSON.readValue(frame.body(), Figures.Report.class);
                report.operators().forEach((node, figures) -> members.get(node).figures.show(figures));
                outputs.sent.set(report.sent());
            }
            case FAILED -> throw new Failure(frame.text());
            default -> throw new IllegalStateException("the child sends " + frame.kind() + " unasked");
        }
    }

    /** Tells Flink which errors of `conversation` are worth a restart. */
    private void talk(ThrowingRunnable<Exception> conversation) throws Exception {
        try {
            conversation.run();
        } catch (Failure failure) {
            throw terms.restartsOnErrors() ? failure : new SuppressRestartsException(failure);
        } catch (Link.HungUp gone) {
            throw new Crash(child.epitaph());
        }
    }

    private void watch() {
        var pumped = new Semaphore(0);
        try {
            while (true) {
                link.watch();
                mailbox.execute(() -> {
                    talk(this::pump);
                    pumped.release();
                }, "the child's output");
                pumped.acquire();
            }
        } catch (IOException | InterruptedException | ClosedSelectorException | RejectedExecutionException closing) {
            // The task is ending, and reads what is left by itself.
        }
    }
}
