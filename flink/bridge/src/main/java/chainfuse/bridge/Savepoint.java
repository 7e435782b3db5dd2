package chainfuse.bridge;

import java.io.IOException;
import java.util.List;
import java.util.Optional;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;

/** What `--from` leads to: a savepoint or checkpoint of Flink's, or the path of one from a local run. */
record Savepoint(String place, boolean isFlinks) {
    /**
     * The one at `uri`. A folder stands for the newest in it, or for the newest that descends from that in the
     * job's `checkpointFolder`, which may be null. So the command that started a job also resumes it.
     */
    static Savepoint find(String uri, String checkpointFolder) throws IOException {
        Path path = new Path(uri);
        FileSystem files = path.getFileSystem();
        if (!files.exists(path)) {
            throw new Failure("the cluster cannot find %s\nhelp: `--from` takes a path that it can read".formatted(uri));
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
        return of(lastDescendant(newestIn(path), checkpoints));
    }

    private static Snapshot newestIn(Path folder) throws IOException {
        List<Snapshot> all = Snapshot.allIn(folder);
        Snapshot newest = all.stream()
                .max(Snapshot.BY_TIME)
                .orElseThrow(() -> new Failure(folder + " holds no savepoint or checkpoint"));
        Optional<Snapshot> stamped = all.stream().filter(each -> each.stamp() != null).max(Snapshot.BY_TIME);
        // Only the time of its file speaks for one without a stamp.
        if (newest.stamp() == null && stamped.isPresent()) {
            throw new Failure("cannot tell whether %s or %s is newer\nhelp: pass the one to go on from to `--from`"
                    .formatted(newest.path(), stamped.get().path()));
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
        if (later.kind() != Snapshot.Kind.LOCAL) {
            // An earlier one comes from something else that was once in the same place.
            return later.stamp() != null && placeOf(ancestor).equals(later.stamp().origin()) && later.time() > ancestor.time();
        }
        if (ancestor.kind() == Snapshot.Kind.DELETED) {
            return false;
        }
        Long origin = Pedigree.ofLocal(later.path()).origin();
        boolean isLocal = ancestor.kind() == Snapshot.Kind.LOCAL;
        return origin != null && origin == (isLocal ? Pedigree.ofLocal(ancestor.path()) : Pedigree.ofFlinks(ancestor.path())).id();
    }

    private static Savepoint of(Snapshot snapshot) throws IOException {
        if (snapshot.kind() == Snapshot.Kind.DELETED) {
            throw new Failure("""
                    the job %s has ended, and its checkpoints are gone; anything older would repeat its output
                    help: pass the savepoint that it was stopped with to `--from`, or to go back, an older one itself \
                    rather than its folder""".formatted(snapshot.stamp().job()));
        }
        boolean isFlinks = snapshot.kind() == Snapshot.Kind.FLINK;
        if (!isFlinks && !isOnS3(snapshot) && snapshot.path().getFileSystem().isDistributedFS()) {
            throw new Failure(snapshot.path()
                    + " is from a local run, and so has to be at s3:// or in a folder that the TaskManagers mount");
        }
        return new Savepoint(placeOf(snapshot), isFlinks);
    }

    private static boolean isOnS3(Snapshot snapshot) {
        return "s3".equals(snapshot.path().toUri().getScheme());
    }

    /** Flink opens a URI, and a child a path or an object. */
    private static String placeOf(Snapshot snapshot) {
        return snapshot.kind() == Snapshot.Kind.LOCAL && !isOnS3(snapshot) ? snapshot.path().getPath() : snapshot.path().toString();
    }
}
