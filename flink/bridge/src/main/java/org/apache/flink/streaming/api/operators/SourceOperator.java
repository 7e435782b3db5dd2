package org.apache.flink.streaming.api.operators;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.runtime.io.network.api.StopMode;
import org.apache.flink.runtime.operators.coordination.OperatorEvent;
import org.apache.flink.runtime.operators.coordination.OperatorEventGateway;
import org.apache.flink.runtime.operators.coordination.OperatorEventHandler;
import org.apache.flink.streaming.runtime.io.DataInputStatus;
import org.apache.flink.streaming.runtime.io.PushingAsyncDataInput;
import org.apache.flink.streaming.runtime.tasks.ProcessingTimeService;
import org.apache.flink.streaming.runtime.tasks.StreamTask.CanEmitBatchOfRecordsChecker;
import org.apache.flink.util.function.FunctionWithException;

/**
 * Declares the constructors that Flink's class has in all supported versions, so that one jar serves them all.
 *
 * <p>It is only compiled against, and never packed. A JVM looks for a constructor when that is first called.
 */
@SuppressWarnings("serial") // It is never loaded.
public class SourceOperator<T, S extends SourceSplit> extends AbstractStreamOperator<T>
        implements OperatorEventHandler, PushingAsyncDataInput<T> {
    /** Flink 1.20. */
    public SourceOperator(
            FunctionWithException<SourceReaderContext, SourceReader<T, S>, Exception> readers,
            OperatorEventGateway events, SimpleVersionedSerializer<S> splits, WatermarkStrategy<T> watermarks,
            ProcessingTimeService time, Configuration configuration, String host, boolean emitsWatermarks,
            CanEmitBatchOfRecordsChecker emitsBatches) {}

    /** Flink 2.0 and 2.1. */
    public SourceOperator(
            StreamOperatorParameters<T> parameters,
            FunctionWithException<SourceReaderContext, SourceReader<T, S>, Exception> readers,
            OperatorEventGateway events, SimpleVersionedSerializer<S> splits, WatermarkStrategy<T> watermarks,
            ProcessingTimeService time, Configuration configuration, String host, boolean emitsWatermarks,
            CanEmitBatchOfRecordsChecker emitsBatches, Map<String, Boolean> aligned) {}

    /** Flink 2.2. */
    public SourceOperator(
            StreamOperatorParameters<T> parameters,
            FunctionWithException<SourceReaderContext, SourceReader<T, S>, Exception> readers,
            OperatorEventGateway events, SimpleVersionedSerializer<S> splits, WatermarkStrategy<T> watermarks,
            ProcessingTimeService time, Configuration configuration, String host, boolean emitsWatermarks,
            CanEmitBatchOfRecordsChecker emitsBatches, Map<String, Boolean> aligned, boolean reassigns) {}

    /** Flink 2.3. */
    public SourceOperator(
            StreamOperatorParameters<T> parameters,
            FunctionWithException<SourceReaderContext, SourceReader<T, S>, Exception> readers,
            OperatorEventGateway events, SimpleVersionedSerializer<S> splits, WatermarkStrategy<T> watermarks,
            ProcessingTimeService time, Configuration configuration, String host, boolean emitsWatermarks,
            CanEmitBatchOfRecordsChecker emitsBatches, Map<String, Boolean> aligned, boolean reassigns, boolean pauses) {}

    public native void initReader();

    public native CompletableFuture<Void> stop(StopMode mode);

    @Override
    public native DataInputStatus emitNext(DataOutput<T> output);

    @Override
    public native CompletableFuture<?> getAvailableFuture();

    @Override
    public native void handleOperatorEvent(OperatorEvent event);
}
