package chainfuse.bridge;

/** An error that is likely to come again. Its message is complete, and Java's stack would add nothing. */
final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;

    Failure(String message) {
        super(message, null, false, false);
    }
}
