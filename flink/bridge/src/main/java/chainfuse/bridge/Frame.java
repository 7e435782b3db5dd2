package chainfuse.bridge;

import java.nio.charset.StandardCharsets;

/** One message between the bridge and a child. `protocol.rs` is the other half, and explains the kinds. */
record Frame(Kind kind, int subject, long number, byte[] body) {
    static final int VERSION = 4;

    enum Kind {
        START, SUMMARY, OPEN, SPLITS, BATCH, BARRIER, COMMIT, STOP, FINISH, CLOSE, EXHAUSTED, METRICS, FAILED, PREPARE,
        FIRST_FORMAT, FETCH, RESTORED, READER
    }

    Frame(Kind kind, long number) {
        this(kind, 0, number, new byte[0]);
    }

    String text() {
        return new String(body, StandardCharsets.UTF_8);
    }
}
