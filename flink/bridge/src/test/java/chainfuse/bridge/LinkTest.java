package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(60)
final class LinkTest {
    private SocketChannel child;
    private Link link;

    @BeforeEach
    void connect(@TempDir Path folder) throws IOException {
        try (var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            server.bind(UnixDomainSocketAddress.of(folder.resolve("socket")));
            child = SocketChannel.open(server.getLocalAddress());
            link = new Link(server.accept());
        }
    }

    @AfterEach
    void close() throws IOException {
        link.close();
        child.close();
    }

    @Test
    void framesOfAnySizeComeBackFromAChildThatWritesBeforeItReadsOn() throws Exception {
        Daemons.start("echo", this::echo);
        var random = new Random(1);
        List<Frame> sent = new ArrayList<>();
        List<Frame> echoed = new ArrayList<>();
        for (int index = 0; index < 100; index++) {
            byte[] body = new byte[random.nextInt(1 << random.nextInt(22))];
            random.nextBytes(body);
            sent.add(new Frame(Frame.Kind.BATCH, index, random.nextLong(), body));
            link.send(sent.get(index), () -> {
                link.read();
                for (Frame frame; (frame = link.next()) != null; ) {
                    echoed.add(frame);
                }
            });
        }
        while (echoed.size() < sent.size()) {
            echoed.add(link.take());
        }
        for (Frame frame : echoed) {
            assertEquals(echoed.indexOf(frame), frame.subject());
            assertEquals(sent.get(frame.subject()).number(), frame.number());
            assertArrayEquals(sent.get(frame.subject()).body(), frame.body());
        }
    }

    @Test
    void theLastFrameOfAChildIsReadBeforeItsEnd() throws Exception {
        var last = ByteBuffer.allocate(19).put((byte) Frame.Kind.FAILED.ordinal()).putInt(0).putLong(0).putInt(2);
        child.write(last.put(new byte[] {'n', 'o'}).flip());
        child.close();
        assertEquals("no", link.take().text());
        assertThrows(Link.HungUp.class, link::take);
    }

    private void echo() {
        var buffer = ByteBuffer.allocate(1000);
        try {
            while (child.read(buffer.clear()) >= 0) {
                child.write(buffer.flip());
            }
        } catch (IOException closed) {
            // The test is over.
        }
    }
}
