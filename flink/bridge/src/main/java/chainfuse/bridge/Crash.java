package chainfuse.bridge;

/** A child that has gone without a word, which is as worth a restart as a lost TaskManager. */
final class Crash extends RuntimeException {
    private static final long serialVersionUID = 1;

    Crash(String message) {
        super(message, null, false, false);
    }
}
