package chainfuse.bridge;

import java.io.IOException;
import java.util.List;
import java.util.Optional;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;

/**
 * What `--from` leads to: a savepoint or checkpoint of Flink's, or the path of one from a local run.
 *
 * @param follows the {@link Pedigree#follows} of a local one, or 0
 */
record Savepoint(String place, boolean isFlinks, long follows) {
    /**
     * The one at `uri`. A folder stands for the newest in it, or for the newest that descends from that in the
     * job's `checkpointFolder`, which may be null. So the command that started a job also resumes it.
     * `identity` is the job's.
     */
    static Savepoint find(String uri, String checkpointFolder, String identity) throws IOException {
        Path path = new Path(uri);
        FileSystem files = path.getFileSystem();
        if (!files.exists(path)) {
            throw Failure.concealing("the cluster cannot find %s\nhelp: `--from` takes a path that it can read", uri);
        }
        FileStatus named = files.getFileStatus(path);
        if (!named.isDir()) {
            return of(Snapshot.at(named));
        }
        var metadata = new Path(path, Snapshot.METADATA);
        if (files.exists(metadata)) {
            return of(Snapshot.at(files.getFileStatus(metadata)));
        }
        List<Snapshot> checkpoints = checkpointFolder == null ? List.of() : Snapshot.allIn(new Path(checkpointFolder));
        List<Snapshot> inFolder = Snapshot.allIn(path);
        Snapshot start = newest(inFolder).orElseThrow(() -> Failure.concealing("%s holds no savepoint or checkpoint", path));
        requireOwn(start, inFolder, identity, named.getPath());
        Snapshot found = lastDescendant(start, checkpoints);
        if (found != start) {
            requireOwn(found, checkpoints, identity, named.getPath());
        }
        Optional<Snapshot> rival = checkpoints.stream().filter(each -> mayBeNewer(each, found, checkpoints)).max(Snapshot.BY_TIME);
        if (rival.isPresent()) {
            throw unclear(found, rival.get());
        }
        return of(found);
    }

    /**
     * Fails if `chosen` is another job's, and the job with that `identity` has a snapshot among the `others` too. If it has
     * none, `chosen` may be its own from before a change of its name or files.
     */
    private static void requireOwn(Snapshot chosen, List<Snapshot> others, String identity, Path asked) {
        Snapshot own = others.stream().filter(each -> each.isOfJob(identity)).max(Snapshot.BY_TIME).orElse(null);
        if (own != null && chosen.stamp() != null && !chosen.isOfJob(identity)) {
            boolean wouldLeadHere = own.kind() != Snapshot.Kind.DELETED && own.path().getParent().equals(asked);
            throw Failure.concealing("""
                    %s leads to %s, of a job with another name or other files
                    help: to go on from where this job has left off, pass %s to `--from`""",
                    asked, chosen.path(), wouldLeadHere ? own.path() : own.resumeAdvice());
        }
    }

    static Optional<Snapshot> newest(List<Snapshot> all) {
        Optional<Snapshot> stamped = all.stream().filter(each -> each.stamp() != null).max(Snapshot.BY_TIME);
        Optional<Snapshot> follower = stamped.flatMap(last -> all.stream().filter(each -> follows(each, last)).findAny());
        Optional<Snapshot> newest = follower.or(() -> all.stream().max(Snapshot.BY_TIME));
        // Only the time of its file speaks for one without a stamp.
        if (stamped.isPresent() && follower.isEmpty() && newest.get().stamp() == null) {
            throw unclear(newest.get(), stamped.get());
        }
        return newest;
    }

    private static Snapshot lastDescendant(Snapshot ancestor, List<Snapshot> checkpoints) {
        return checkpoints.stream()
                .filter(each -> descends(each, ancestor))
                .max(Snapshot.BY_TIME)
                .map(descendant -> lastDescendant(descendant, checkpoints.stream().filter(it -> it != descendant).toList()))
                .orElse(ancestor);
    }

    private static boolean descends(Snapshot later, Snapshot ancestor) {
        if (later.isLocal()) {
            return ancestor.kind() != Snapshot.Kind.DELETED && Pedigree.of(later).continues(Pedigree.of(ancestor));
        }
        // An earlier one comes from something else that was once in the same place.
        return later.stamp() != null && placeOf(ancestor).equals(later.stamp().origin()) && later.time() > ancestor.time();
    }

    /**
     * Whether `other`, one of the job's `checkpoints`, may have output that `found` lacks. Jobs on a cluster may share
     * that folder, so between two of theirs only descent counts. A local run has it to itself.
     */
    private static boolean mayBeNewer(Snapshot other, Snapshot found, List<Snapshot> checkpoints) {
        boolean isAmongThem = checkpoints.stream().anyMatch(each -> each.path().equals(found.path()));
        if (!other.isLocal()) {
            return found.isLocal() && isAmongThem && other.stamp() != null && !follows(found, other);
        }
        if (found.kind() != Snapshot.Kind.DELETED && Pedigree.of(found).id() == Pedigree.of(other).id()) {
            return false;
        }
        boolean isStamped = found.stamp() != null;
        return isStamped && follows(other, found) || !(isStamped && isAmongThem) && other.time() > found.time();
    }

    /** Whether `snapshot` is of a local run that began after `stamped`. */
    private static boolean follows(Snapshot snapshot, Snapshot stamped) {
        return snapshot.isLocal() && Pedigree.of(snapshot).follows() >= stamped.time();
    }

    private static Failure unclear(Snapshot one, Snapshot other) {
        return Failure.concealing("cannot tell whether %s or %s is newer\nhelp: pass the one to go on from to `--from`", one.path(), other.path());
    }

    private static Savepoint of(Snapshot snapshot) throws IOException {
        if (snapshot.kind() == Snapshot.Kind.DELETED) {
            throw new Failure("""
                    the job %s has ended, and its checkpoints are gone; anything older would repeat its output
                    help: if it has finished, its output is complete; if it was stopped, pass that savepoint to `--from`; \
                    to go back, pass an older one itself rather than its folder""".formatted(snapshot.stamp().job()));
        }
        boolean isFlinks = snapshot.kind() == Snapshot.Kind.FLINK;
        if (!isFlinks && !isOnS3(snapshot) && snapshot.path().getFileSystem().isDistributedFS()) {
            throw Failure.concealing("%s is from a local run, and so has to be at s3:// or in a folder that the TaskManagers mount", snapshot.path());
        }
        return new Savepoint(placeOf(snapshot), isFlinks, isFlinks ? 0 : Pedigree.of(snapshot).follows());
    }

    private static boolean isOnS3(Snapshot snapshot) {
        return "s3".equals(snapshot.path().toUri().getScheme());
    }

    /** Flink opens a URI, and a child a path or an object. */
    private static String placeOf(Snapshot snapshot) {
        return snapshot.isLocal() && !isOnS3(snapshot) ? snapshot.path().getPath() : snapshot.path().toString();
    }
}
