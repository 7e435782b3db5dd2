package chainfuse.bridge;

import java.util.List;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.IntSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.metrics.groups.UnregisteredMetricsGroup;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyedStateBackendParametersImpl;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.StateBackend;
import org.apache.flink.runtime.state.StateBackendLoader;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.runtime.state.ttl.TtlTimeProvider;
import org.apache.flink.util.function.BiConsumerWithException;

/** Reads version 1 of an operator's state, which is in Flink's own backend. docs/checkpoint-format.md defines it. */
final class FirstFormat {
    /** Takes each piece with its home, which is a key group or one of these. */
    interface Reader extends BiConsumerWithException<Integer, byte[], Exception> {
        int EVERYWHERE = -1;
        int BROADCAST = -2;
    }

    private static final String SUBTASKS_NAME = "chainfuse-subtasks";
    private static final String BROADCAST_NAME = "chainfuse-broadcast";
    private static final String GROUPS_NAME = "chainfuse-key-groups";
    private static final BytePrimitiveArraySerializer BYTES = BytePrimitiveArraySerializer.INSTANCE;

    private FirstFormat() {}

    /** Empties `store`. */
    static void readUnkeyed(OperatorStateStore store, Reader reader) throws Exception {
        if (store.getRegisteredStateNames().contains(SUBTASKS_NAME)) {
            var subtasks = store.getUnionListState(new ListStateDescriptor<>(SUBTASKS_NAME, BYTES));
            for (byte[] piece : subtasks.get()) {
                reader.accept(Reader.EVERYWHERE, piece);
            }
            subtasks.clear();
        }
        if (store.getRegisteredBroadcastStateNames().contains(BROADCAST_NAME)) {
            var broadcast = store.getBroadcastState(new MapStateDescriptor<>(BROADCAST_NAME, IntSerializer.INSTANCE, BYTES));
            if (broadcast.contains(0)) {
                reader.accept(Reader.BROADCAST, broadcast.get(0));
            }
            broadcast.clear();
        }
    }

    /** No shell has a keyed backend, so this opens one just to read `handles`. */
    static void readKeyed(Environment env, List<KeyedStateHandle> handles, Reader reader) throws Exception {
        ClassLoader loader = env.getUserCodeClassLoader().asClassLoader();
        StateBackend configured = StateBackendLoader.fromApplicationOrConfigOrDefault(
                null, env.getJobConfiguration(), env.getTaskManagerInfo().getConfiguration(), loader, null);
        int groups = env.getTaskInfo().getMaxNumberOfParallelSubtasks();
        var own = Uploads.keyGroupsOf(env);
        try (var streams = new CloseableRegistry()) {
            var backend = StateBackendLoader.loadStateBackendFromKeyedStateHandles(configured, loader, handles)
                    .createKeyedStateBackend(new KeyedStateBackendParametersImpl<>(
                            env, env.getJobID(), GROUPS_NAME, IntSerializer.INSTANCE, groups, own, env.getTaskKvStateRegistry(),
                            TtlTimeProvider.DEFAULT, new UnregisteredMetricsGroup(), (name, value) -> {}, handles, streams, 1));
            try (backend) {
                var pieces = backend.getPartitionedState(
                        VoidNamespace.INSTANCE, VoidNamespaceSerializer.INSTANCE, new ValueStateDescriptor<>(GROUPS_NAME, BYTES));
                List<Integer> keys;
                try (var all = backend.getKeys(GROUPS_NAME, VoidNamespace.INSTANCE)) {
                    keys = all.toList();
                }
                for (int key : keys) {
                    backend.setCurrentKey(key);
                    reader.accept(KeyGroupRangeAssignment.assignToKeyGroup(key, groups), pieces.value());
                }
            } finally {
                backend.dispose();
            }
        }
    }
}
