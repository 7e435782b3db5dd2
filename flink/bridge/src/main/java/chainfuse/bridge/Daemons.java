package chainfuse.bridge;

/** Threads that never keep a TaskManager from ending. */
final class Daemons {
    private Daemons() {}

    static Thread start(String name, Runnable work) {
        var thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }
}
