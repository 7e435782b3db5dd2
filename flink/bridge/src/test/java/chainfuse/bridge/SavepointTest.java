package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class SavepointTest {
    @TempDir
    Path folder;

    @Test
    void aFolderStandsForTheNewestInItWhoeverWroteThat() throws IOException {
        write("checkpoint-00000001", 1000);
        assertEquals(new Savepoint(folder + "/checkpoint-00000001", false), find(""));
        write("job/chk-9/_metadata", 2000);
        write("job/chk-10/_metadata", 3000);
        write("job/chk-11/unfinished", 4000);
        assertEquals(new Savepoint("file:" + folder + "/job/chk-10", true), find(""));
    }

    @Test
    void theCheckpointsOfOneRunGoByTheirNumbers() throws IOException {
        write("local/checkpoint-00000009", 2000);
        write("local/checkpoint-00000010", 1000);
        assertEquals(folder + "/local/checkpoint-00000010", find("/local").place());
        write("job/chk-9/_metadata", 2000);
        write("job/chk-10/_metadata", 1000);
        assertEquals("file:" + folder + "/job/chk-10", find("/job").place());
    }

    @Test
    void theTimeOfAFileDoesNotOutweighAStamp() throws IOException {
        write("old/chk-1/_metadata", 2000);
        Files.createDirectory(folder.resolve("new"));
        Files.write(folder.resolve("new/" + Stamp.LAST), new Stamp("new", 1000, null).encode());
        assertTrue(assertThrows(Failure.class, () -> find("")).getMessage().startsWith("cannot tell whether"));
        assertEquals("file:" + folder + "/old/chk-1", find("/old/chk-1").place());
    }

    @Test
    void nothingIsNotTakenForAFreshStart() {
        Failure empty = assertThrows(Failure.class, () -> find(""));
        assertTrue(empty.getMessage().endsWith("holds no savepoint or checkpoint"));
        Failure absent = assertThrows(Failure.class, () -> find("/absent"));
        assertTrue(absent.getMessage().startsWith("the cluster cannot find"));
    }

    private Savepoint find(String path) throws IOException {
        return Savepoint.find("file://" + folder + path, null);
    }

    private void write(String name, long millis) throws IOException {
        Path file = folder.resolve(name);
        Files.createDirectories(file.getParent());
        Files.setLastModifiedTime(Files.createFile(file), FileTime.fromMillis(millis));
    }
}
