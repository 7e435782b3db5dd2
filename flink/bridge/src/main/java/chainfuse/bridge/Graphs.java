package chainfuse.bridge;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.operators.SlotSharingGroup;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.streaming.api.graph.StreamNode;
import org.apache.flink.streaming.api.transformations.MultipleInputTransformation;
import org.apache.flink.streaming.api.transformations.OneInputTransformation;
import org.apache.flink.streaming.api.transformations.PartitionTransformation;
import org.apache.flink.streaming.api.transformations.PhysicalTransformation;
import org.apache.flink.streaming.api.transformations.SideOutputTransformation;
import org.apache.flink.streaming.api.transformations.SourceTransformation;
import org.apache.flink.streaming.api.transformations.UnionTransformation;
import org.apache.flink.util.OutputTag;

/**
 * Describes the job to Flink, with a shell for each operator.
 *
 * <p>Every edge is a side output, so that a batch takes that edge alone. No main output is ever used.
 */
record Graphs(Layout layout, Session.Terms terms) {
    /** The heap of a slot with declared resources. Their memory is the child's, which is off the heap. */
    private static final int HEAP_MIB = 64;

    StreamGraph build(StreamExecutionEnvironment env) throws ReflectiveOperationException {
        layout.groups().stream()
                .filter(group -> group.cpuMillis() > 0 || group.memoryMib() > 0)
                .forEach(group -> env.registerSlotSharingGroup(sized(group)));
        var made = new HashMap<Integer, Transformation<Long>>();
        for (Layout.Node node : layout.nodes()) {
            PhysicalTransformation<Long> shell = shell(node, made);
            configure(shell, node);
            made.put(node.index(), shell);
            if (!node.inputs().isEmpty()) {
                env.addOperator(shell);
            }
        }
        StreamGraph graph = env.getStreamGraph();
        // In batch mode too, since the last tasks keep their slots until all can publish.
        graph.setAllVerticesInSameSlotSharingGroupByDefault(true);
        graph.setJobName(layout.options().getOrDefault("pipeline.name", layout.name()));
        for (Layout.Node node : layout.nodes()) {
            if (node.inputs().isEmpty()) {
                var factory = new SourceShell.Factory(node, terms, node == layout.nodes().get(0));
                // Flink 1.20 has no setter.
                Field field = StreamNode.class.getDeclaredField("operatorFactory");
                field.setAccessible(true);
                field.set(graph.getStreamNode(made.get(node.index()).getId()), factory);
            }
        }
        return graph;
    }

    private PhysicalTransformation<Long> shell(Layout.Node node, Map<Integer, Transformation<Long>> made) {
        var inputs = new ArrayList<Transformation<byte[]>>();
        for (List<Layout.Edge> edges : node.inputs()) {
            var united = edges.stream().map(edge -> edge(edge, made.get(edge.from()))).toList();
            inputs.add(united.size() == 1 ? united.get(0) : new UnionTransformation<>(united));
        }
        String name = node.name();
        int parallelism = node.parallelism();
        if (inputs.isEmpty()) {
            return new SourceTransformation<>(
                    name, SourceShell.STAND_IN, WatermarkStrategy.noWatermarks(), Types.LONG, parallelism);
        }
        var factory = new Shell.Factory(node, terms);
        if (inputs.size() == 1 && !node.hasChainedSources()) {
            return new OneInputTransformation<>(inputs.get(0), name, factory, Types.LONG, parallelism);
        }
        var several = new MultipleInputTransformation<>(name, factory, Types.LONG, parallelism);
        inputs.forEach(several::addInput);
        return several;
    }

    private static void configure(PhysicalTransformation<Long> shell, Layout.Node node) {
        shell.setChainingStrategy(node.chain());
        shell.setMaxParallelism(node.maxParallelism());
        shell.setSlotSharingGroup(node.group());
        if (node.uid() != null) {
            shell.setUid(node.uid());
        }
        if (node.uidHash() != null) {
            shell.setUidHash(node.uidHash());
        }
    }

    private static Transformation<byte[]> edge(Layout.Edge edge, Transformation<Long> from) {
        var tag = new OutputTag<>(edge.name(), PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO);
        return new PartitionTransformation<>(new SideOutputTransformation<>(from, tag), Addressed.as(edge.partitioner()));
    }

    private static SlotSharingGroup sized(Layout.Group group) {
        return SlotSharingGroup.newBuilder(group.name())
                .setCpuCores(Math.max(1, group.cpuMillis()) / 1000.0)
                .setTaskHeapMemoryMB(HEAP_MIB)
                .setTaskOffHeapMemoryMB(group.memoryMib())
                .build();
    }
}
