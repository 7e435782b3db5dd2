package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

final class SavepointTest {
    @TempDir
    Path folder;

    @Test
    void aFolderStandsForTheNewestInItWhoeverWroteThat() throws IOException {
        write("checkpoint-00000001", 1000);
        assertEquals(new Savepoint(folder + "/checkpoint-00000001", false, 0), find(""));
        write("job/chk-9/_metadata", 2000);
        write("job/chk-10/_metadata", 3000);
        write("job/chk-11/unfinished", 4000);
        assertEquals(new Savepoint("file:" + folder + "/job/chk-10", true, 0), find(""));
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
        Files.write(folder.resolve("new/" + Stamp.LAST), new Stamp("new", 1000, null, null).encode());
        assertTrue(assertThrows(Failure.class, () -> find("")).getMessage().startsWith("cannot tell whether"));
        assertEquals("file:" + folder + "/old/chk-1", find("/old/chk-1").place());
    }

    @Test
    void aLocalCheckpointIsNewerThanTheStampsThatItFollows() throws IOException {
        Files.createDirectory(folder.resolve("job"));
        Files.write(folder.resolve("job/" + Stamp.LAST), new Stamp("job", 5000, null, null).encode());
        write("checkpoint-00000001", 9000, "{\"follows\":4999}");
        assertTrue(assertThrows(Failure.class, () -> find("")).getMessage().startsWith("cannot tell whether"));
        write("checkpoint-00000002", 1000, "{\"follows\":5000}");
        Files.writeString(folder.resolve("checkpoint-00000003"), "chainfuse claim 1 0123456789abcdef\n");
        assertEquals(new Savepoint(folder + "/checkpoint-00000002", false, 5000), find(""));
    }

    @Test
    void nothingIsNotTakenForAFreshStart() {
        Failure empty = assertThrows(Failure.class, () -> find(""));
        assertTrue(empty.getMessage().endsWith("holds no savepoint or checkpoint"));
        Failure absent = assertThrows(Failure.class, () -> find("/absent"));
        assertTrue(absent.getMessage().startsWith("the cluster cannot find"));
    }

    @Test
    void onlyAJobThatHasEndedOrIsNewStartsFromNothing() throws IOException {
        write("foreign/chk-1/_metadata", 1000);
        Files.createDirectory(folder.resolve("job"));
        Files.writeString(folder.resolve("job/" + Stamp.LAST), """
                {"job":"job","takenAt":5000,"origin":null,"identity":"ours"}""");
        startAfresh("theirs", true);
        startAfresh("ours", false);
        assertTrue(assertThrows(Failure.class, () -> startAfresh("ours", true)).getMessage().contains("was stopped with"));

        write("checkpoint-00000001", 1000, "{\"follows\":5000,\"finished\":false}");
        assertTrue(assertThrows(Failure.class, () -> startAfresh("ours", false)).getMessage().contains("pass file:" + folder + " to"));
        write("checkpoint-00000002", 1000, "{\"follows\":5000,\"finished\":true}");
        startAfresh("ours", false);
    }

    @Test
    void aFolderThatCannotBeReadIsNamedWithoutItsPassword() {
        String folder = "unknown://ada:secret@bucket/saved";
        String said = assertThrows(Failure.class, () -> FreshStart.check(folder, folder, "ours", Set.of(), true)).getMessage();
        assertTrue(said.startsWith("cannot look for earlier runs in unknown://ada:***@bucket/saved: "), said);
        assertFalse(said.contains("secret"), said);
    }

    private void startAfresh(String identity, boolean endless) {
        FreshStart.check("file://" + folder, "file://" + folder + "/absent", identity, Set.of(), endless);
    }

    private Savepoint find(String path) throws IOException {
        return Savepoint.find("file://" + folder + path, null, "ours");
    }

    private void write(String name, long millis) throws IOException {
        write(name, millis, "{}");
    }

    private void write(String name, long millis, String manifest) throws IOException {
        Path file = folder.resolve(name);
        Files.createDirectories(file.getParent());
        Files.setLastModifiedTime(Files.writeString(file, "-".repeat(33) + manifest + "state"), FileTime.fromMillis(millis));
    }
}
