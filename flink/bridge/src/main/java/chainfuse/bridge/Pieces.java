package chainfuse.bridge;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.BroadcastState;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeutils.base.IntSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.runtime.state.CheckpointableKeyedStateBackend;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.util.function.ThrowingConsumer;

/**
 * The state of one operator, as opaque pieces in Flink's. docs/checkpoint-format.md defines the names.
 *
 * <p>A shell registers nothing that it does not need: even an empty list has to find an owner at a restore.
 */
final class Pieces {
    /** The homes that are not key groups. */
    private static final int EVERYWHERE = -1;
    private static final int BROADCAST = -2;

    private static final String SUBTASKS_NAME = "chainfuse-subtasks";
    private static final String BROADCAST_NAME = "chainfuse-broadcast";
    private static final String GROUPS_NAME = "chainfuse-key-groups";
    private static final BytePrimitiveArraySerializer BYTES = BytePrimitiveArraySerializer.INSTANCE;

    private final Layout.Node node;
    private final AbstractStreamOperator<?> shell;
    /** By home, from the child's barrier until Flink's. */
    private final Map<Integer, byte[]> fresh = new HashMap<>();

    private boolean isRestored;
    private ListState<byte[]> subtasks;
    private BroadcastState<Integer, byte[]> broadcast;
    private ValueState<byte[]> groups;

    Pieces(Layout.Node node, AbstractStreamOperator<?> shell) {
        this.node = node;
        this.shell = shell;
    }

    /** A key that Flink puts in `group` at any maximum parallelism: its hash function, run backwards. */
    static int keyOf(int group) {
        int hash = group ^ group >>> 16;
        hash *= 0x7ed1b41d;
        hash ^= hash >>> 13 ^ hash >>> 26;
        hash *= 0xa5cb9243;
        hash ^= hash >>> 16 ^ Integer.BYTES;
        int block = Integer.rotateRight((hash - 0xe6546b64) * 0xcccccccd, 13);
        return Integer.rotateRight(block * 0x56ed309b, 15) * 0xdee13bb1;
    }

    /** What an earlier build stored is registered too, so that the child can refuse or drop it. */
    void register(StateInitializationContext context) throws Exception {
        isRestored = context.isRestored();
        OperatorStateStore store = context.getOperatorStateStore();
        if (!node.stores().isEmpty() || store.getRegisteredStateNames().contains(SUBTASKS_NAME)) {
            subtasks = store.getUnionListState(new ListStateDescriptor<>(SUBTASKS_NAME, BYTES));
        }
        if (node.stores().contains("broadcast") || store.getRegisteredBroadcastStateNames().contains(BROADCAST_NAME)) {
            broadcast = store.getBroadcastState(new MapStateDescriptor<>(BROADCAST_NAME, IntSerializer.INSTANCE, BYTES));
        }
        if (node.isKeyed()) {
            groups = context.getKeyedStateStore().getState(new ValueStateDescriptor<>(GROUPS_NAME, BYTES));
        }
    }

    boolean isRestored() {
        return isRestored;
    }

    void restore(ThrowingConsumer<Frame, Exception> child) throws Exception {
        for (byte[] piece : subtasks == null ? List.<byte[]>of() : subtasks.get()) {
            offer(EVERYWHERE, piece, child);
        }
        if (broadcast != null) {
            offer(BROADCAST, broadcast.get(0), child);
        }
        for (int group : ownGroups()) {
            shell.setCurrentKey(keyOf(group));
            offer(group, groups.value(), child);
        }
    }

    void forgetPieces() {
        fresh.clear();
    }

    void keep(Frame piece) {
        fresh.put((int) piece.number(), piece.body());
    }

    /** Replaces all that Flink holds with what the child has just saved. */
    void snapshot() throws Exception {
        if (subtasks != null) {
            byte[] own = node.stores().isEmpty() ? null : fresh.get(EVERYWHERE);
            subtasks.update(own == null ? List.of() : List.of(own));
        }
        if (broadcast != null) {
            broadcast.clear();
            if (fresh.containsKey(BROADCAST)) {
                broadcast.put(0, fresh.get(BROADCAST));
            }
        }
        for (int group : ownGroups()) {
            shell.setCurrentKey(keyOf(group));
            groups.update(fresh.get(group));
        }
        fresh.clear();
    }

    private Iterable<Integer> ownGroups() {
        return groups == null
                ? List.of()
                : ((CheckpointableKeyedStateBackend<?>) shell.getKeyedStateBackend()).getKeyGroupRange();
    }

    private void offer(int home, byte[] piece, ThrowingConsumer<Frame, Exception> child) throws Exception {
        if (piece != null) {
            child.accept(new Frame(Frame.Kind.STATE, node.index(), home, piece));
        }
    }
}
