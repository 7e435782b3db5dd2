package chainfuse.bridge;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.flink.core.fs.Path;

/** Keeps a job that has left off from being started without `--from`, which would repeat its output. */
final class FreshStart {
    private FreshStart() {}

    /**
     * Fails if the job with that `identity` and these `operators` has left off in its folders. One that is not `endless`
     * may be run again once it has ended.
     */
    static void check(String checkpointFolder, String savepointFolder, String identity, Set<String> operators, boolean endless) {
        var own = new ArrayList<>(lookInto(checkpointFolder));
        // Without a stamp, only its operators tell whose a checkpoint is.
        own.removeIf(each -> !each.isLocal() && !(each.stamp() == null ? each.hasStateOnlyOf(operators) : each.isOfJob(identity)));
        // A new checkpoint folder starts a job anew, so a savepoint elsewhere counts only if it was taken with this one.
        if (!savepointFolder.equals(checkpointFolder)) {
            lookInto(savepointFolder).stream().filter(each -> each.hasIdentity(identity)).forEach(own::add);
        }
        Snapshot last = Savepoint.newest(own).orElse(null);
        if (last == null) {
            return;
        }
        if (endless || !(last.kind() == Snapshot.Kind.DELETED || last.isLocal() && Pedigree.of(last).finished())) {
            // A local checkpoint does not say which job it is of.
            throw Failure.concealing("""
                    %s has left off in %s, and a start from nothing would repeat its output
                    help: to go on from it once it has ended, pass %s to `--from`; \
                    to start anew or another job, use another `--checkpoint-dir`""",
                    last.isLocal() ? "a local run" : "this job", checkpointFolder, last.resumeAdvice());
        }
    }

    private static List<Snapshot> lookInto(String folder) {
        try {
            return Snapshot.allIn(new Path(folder));
        } catch (IOException unreadable) {
            throw Failure.concealing("""
                    cannot look for earlier runs in %s: %s
                    help: what starts the jar, such as `flink run`, needs the same file system and credentials as the cluster""",
                    folder, unreadable.getMessage());
        }
    }
}
