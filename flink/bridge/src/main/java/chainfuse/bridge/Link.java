package chainfuse.bridge;

import java.io.Closeable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.function.ThrowingRunnable;

/** Frames over a socket. One thread reads and writes, and another may watch. */
final class Link implements Closeable {
    /** The other end is gone. */
    static final class HungUp extends IOException {
        private static final long serialVersionUID = 1;
    }

    private static final int HEADER_BYTES = 17;
    private static final int BUFFER_BYTES = 128 << 10;
    private static final Frame.Kind[] KINDS = Frame.Kind.values();

    private final SocketChannel socket;
    private final Selector waiting = Selector.open();
    private final Selector watching = Selector.open();
    private final ByteBuffer incoming = ByteBuffer.allocateDirect(BUFFER_BYTES).flip();
    private final ByteBuffer outgoing = ByteBuffer.allocateDirect(BUFFER_BYTES);

    /** The frame whose body is still arriving, and how much of that is there. */
    private Frame partial;
    private int filled;

    Link(SocketChannel socket) throws IOException {
        this.socket = socket;
        socket.configureBlocking(false);
        socket.register(watching, SelectionKey.OP_READ);
    }

    /** The child may be waiting to write before it reads again, so `drain` is run whenever this waits. */
    void send(Frame frame, ThrowingRunnable<Exception> drain) throws Exception {
        byte[] body = frame.body();
        outgoing.clear().put((byte) frame.kind().ordinal());
        outgoing.putInt(frame.subject()).putLong(frame.number()).putInt(body.length);
        int copied = 0;
        do {
            int count = Math.min(outgoing.remaining(), body.length - copied);
            outgoing.put(body, copied, count).flip();
            copied += count;
            while (!write()) {
                await(SelectionKey.OP_READ | SelectionKey.OP_WRITE);
                drain.run();
            }
            outgoing.clear();
        } while (copied < body.length);
    }

    /** The next frame, however long it takes. */
    Frame take() throws IOException, InterruptedException {
        Frame frame;
        while ((frame = next()) == null) {
            if (!read()) {
                await(SelectionKey.OP_READ);
            }
        }
        return frame;
    }

    /** The next frame among the bytes that have been read, or null if they hold no whole one. */
    Frame next() {
        if (partial == null) {
            if (incoming.remaining() < HEADER_BYTES) {
                return null;
            }
            partial = new Frame(KINDS[incoming.get()], incoming.getInt(), incoming.getLong(), new byte[incoming.getInt()]);
            filled = 0;
        }
        Frame frame = partial;
        int count = Math.min(incoming.remaining(), frame.body().length - filled);
        incoming.get(frame.body(), filled, count);
        filled += count;
        if (filled < frame.body().length) {
            return null;
        }
        partial = null;
        return frame;
    }

    /** Reads what has arrived, and returns whether that was anything. */
    boolean read() throws IOException {
        int count;
        try {
            count = socket.read(incoming.compact());
        } catch (IOException reset) {
            count = -1;
        }
        incoming.flip();
        if (count < 0) {
            throw new HungUp();
        }
        return count > 0;
    }

    /** Waits on another thread until there may be something to read. */
    void watch() throws IOException {
        watching.select(ready -> {});
    }

    @Override
    public void close() {
        IOUtils.closeAllQuietly(waiting, watching, socket);
    }

    /** Returns whether all has gone. If the other end is gone, reading will tell, after its last frames. */
    private boolean write() {
        try {
            socket.write(outgoing);
            return !outgoing.hasRemaining();
        } catch (IOException brokenPipe) {
            return false;
        }
    }

    private void await(int operations) throws IOException, InterruptedException {
        socket.register(waiting, operations);
        waiting.select(ready -> {});
        if (Thread.interrupted()) {
            throw new InterruptedException();
        }
    }
}
