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
        assertEquals(new Savepoint(folder.toString(), false), Savepoint.find("file://" + folder));
        write("job/chk-9/_metadata", 2000);
        write("job/chk-10/_metadata", 3000);
        write("job/chk-11/unfinished", 4000);
        assertEquals(new Savepoint("file:" + folder + "/job/chk-10", true), Savepoint.find("file://" + folder));
    }

    @Test
    void nothingIsNotTakenForAFreshStart() {
        Failure empty = assertThrows(Failure.class, () -> Savepoint.find("file://" + folder));
        assertTrue(empty.getMessage().endsWith("holds no savepoint or checkpoint"));
        Failure absent = assertThrows(Failure.class, () -> Savepoint.find("file://" + folder + "/absent"));
        assertTrue(absent.getMessage().startsWith("the cluster cannot find"));
    }

    private void write(String name, long millis) throws IOException {
        Path file = folder.resolve(name);
        Files.createDirectories(file.getParent());
        Files.setLastModifiedTime(Files.createFile(file), FileTime.fromMillis(millis));
    }
}
