package chainfuse.bridge;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.annotation.JsonIgnoreProperties;

/**
 * How a local run knows a checkpoint or savepoint. docs/checkpoint-format.md defines the fields.
 *
 * @param origin the id of what a local run was started from, or null
 * @param follows the time of the latest stamp that a local one is no older than, or 0
 * @param finished whether a local one was taken at the end of the input
 */
@JsonIgnoreProperties(ignoreUnknown = true)
record Pedigree(long id, Long origin, long follows, boolean finished) {
    private static final int BYTES_BEFORE_MANIFEST = 33;

    /** `snapshot` has to exist. */
    static Pedigree of(Snapshot snapshot) {
        return snapshot.kind() == Snapshot.Kind.LOCAL ? ofLocal(snapshot.path()) : ofFlinks(snapshot.path());
    }

    /** A run that stops stores one checkpoint both in its folder and as its savepoint. */
    boolean continues(Pedigree earlier) {
        return id == earlier.id || origin != null && origin == earlier.id;
    }

    private static Pedigree ofLocal(Path file) {
        try (InputStream in = file.getFileSystem().open(file)) {
            new DataInputStream(in).readFully(new byte[BYTES_BEFORE_MANIFEST]);
            return Layout.JSON.readValue(in, Pedigree.class);
        } catch (IOException error) {
            throw new Failure(file + " is damaged, or cannot be read\nhelp: pass the one to go on from to `--from`");
        }
    }

    private static Pedigree ofFlinks(Path folder) {
        var file = new Path(folder, Snapshot.METADATA);
        try (var in = new CheckedInputStream(file.getFileSystem().open(file), new CRC32())) {
            in.transferTo(OutputStream.nullOutputStream());
            return new Pedigree(in.getChecksum().getValue(), null, 0, false);
        } catch (IOException error) {
            throw new Failure("cannot read %s: %s".formatted(file, error.getMessage()));
        }
    }
}
