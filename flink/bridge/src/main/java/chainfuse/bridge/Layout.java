package chainfuse.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.operators.ChainingStrategy;

/** What `submit` says of the job. `layout.rs` writes it, and explains the fields. */
record Layout(
        List<String> flinkVersions,
        String name,
        boolean batch,
        boolean endless,
        boolean chaining,
        List<Node> nodes,
        List<Vertex> vertices,
        List<Group> groups,
        Map<String, String> options,
        String from,
        String savepointFolder,
        String identity,
        boolean dropUnclaimedState,
        String executable,
        List<String> files,
        Map<String, String> environment) {

    static final ObjectMapper JSON = new ObjectMapper();

    record Node(
            int index,
            String name,
            String uid,
            String uidHash,
            ChainingStrategy chain,
            int parallelism,
            int maxParallelism,
            String group,
            List<List<Edge>> inputs,
            boolean hasChainedSources,
            boolean replays,
            boolean hasPiece)
            implements Serializable {}

    record Edge(int from, String name, String partitioner) implements Serializable {}

    record Vertex(
            String id, String name, int parallelism, List<String> operators, boolean hasSources, boolean hasReaders) {}

    record Group(String name, long cpuMillis, int memoryMib) {}

    Set<String> operatorIds() {
        return vertices.stream().flatMap(vertex -> vertex.operators().stream()).collect(Collectors.toSet());
    }

    static Layout packed() throws IOException {
        try (InputStream json = open("layout.json")) {
            return JSON.readValue(json, Layout.class);
        }
    }

    /** One of the job's files in the jar. */
    static InputStream open(String name) {
        InputStream file = Layout.class.getResourceAsStream("/chainfuse/job/" + name);
        if (file == null) {
            throw new Failure("the jar lacks %s\nhelp: write it with `submit --jar`".formatted(name));
        }
        return file;
    }
}
