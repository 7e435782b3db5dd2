package chainfuse.bridge;

import org.apache.flink.runtime.execution.SuppressRestartsException;

/** An error that is likely to come again. Its message is complete, and Java's stack would add nothing. */
final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;

    Failure(String message) {
        super(message, null, false, false);
    }

    /** One that fails the job whatever its restart strategy is. */
    static SuppressRestartsException forGood(String message) {
        return new SuppressRestartsException(new Failure(message));
    }
}
