package chainfuse.bridge;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.io.SequenceInputStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

final class ConsoleTest {
    @Test
    void noWriteEndsInsideALineButTheLast() throws IOException {
        var reads = Stream.of("on", "e\ntwo\nth", "r", "ee\nfour").map(it -> new ByteArrayInputStream(it.getBytes(UTF_8)));
        List<String> writes = new ArrayList<>();
        var out = new PrintStream(OutputStream.nullOutputStream()) {
            @Override
            public void write(byte[] bytes, int start, int length) {
                writes.add(new String(bytes, start, length, UTF_8));
            }
        };
        Console.copyLines(new SequenceInputStream(Collections.enumeration(reads.toList())), out);
        assertEquals(List.of("one\ntwo\n", "three\n", "four"), writes);
    }
}
