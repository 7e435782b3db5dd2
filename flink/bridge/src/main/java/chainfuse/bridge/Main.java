package chainfuse.bridge;

/** The entry point of the jar. It names no class of Flink's, so that it loads on any version. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        FlinkVersion.require();
        Launcher.launch();
    }
}
