import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;

/** The patterns of the examples directory, with RabbitMQ's Java client. Usage: Patterns.java PATTERN */
public class Patterns {
    static final ConnectionFactory BROKER = new ConnectionFactory();
    static final int CONFIRMED_MESSAGES = 500;

    public static void main(String[] args) throws Exception {
        BROKER.setUri(System.getenv().getOrDefault("AMQP_URL", "amqp://guest:guest@localhost:5672/"));
        if (BROKER.getVirtualHost().isEmpty()) {
            BROKER.setVirtualHost("/"); // this client alone reads a trailing slash as the vhost ""
        }
        try (Connection connection = BROKER.newConnection()) {
            Channel channel = connection.createChannel();
            switch (String.join(" ", args)) {
                case "hello" -> hello(channel);
                case "workqueue" -> workQueue(channel);
                case "fanout" -> fanout(channel);
                case "direct" -> direct(channel);
                case "topic" -> topic(channel);
                case "headers" -> headers(channel);
                case "rpc" -> rpc(channel);
                case "confirms" -> confirms(connection);
                default -> throw new IllegalArgumentException(
                        "usage: Patterns.java hello|workqueue|fanout|direct|topic|headers|rpc|confirms");
            }
        }
    }

    static void hello(Channel channel) throws Exception {
        String queue = declareDurable(channel, "example.hello");
        String text = "Hello, world!";
        send(channel, "", queue, MessageProperties.TEXT_PLAIN, text);
        System.out.printf("sent \"%s\"%n", text);

        try (Connection consumer = BROKER.newConnection()) {
            Delivery message = consume(consumer.createChannel(), queue, true).take();
            System.out.printf("received \"%s\" as %s%n", text(message), message.getProperties().getContentType());
        }
        channel.queueDelete(queue);
    }

    static void workQueue(Channel channel) throws Exception {
        String queue = declareDurable(channel, "example.tasks");

        System.out.println("without prefetch, workers take turns");
        try (Worker a = new Worker("a", queue, 0); Worker b = new Worker("b", queue, 0)) {
            submit(channel, queue, 6);
            a.finish(3);
            b.finish(3);
        }

        System.out.println("with prefetch 1, a busy worker is passed over");
        try (Worker slow = new Worker("slow", queue, 1); Worker fast = new Worker("fast", queue, 1)) {
            submit(channel, queue, 5);
            slow.take();
            fast.finish(4);
            System.out.println("slow dies without acking");
            slow.close();
            fast.finish(1);
        }
        channel.queueDelete(queue);
    }

    static void submit(Channel channel, String queue, int tasks) throws IOException {
        for (int n = 1; n <= tasks; n++) {
            send(channel, "", queue, null, "task " + n);
        }
    }

    static class Worker implements AutoCloseable {
        final String name;
        final Channel channel;
        final BlockingQueue<Delivery> tasks;

        Worker(String name, String queue, int prefetch) throws Exception {
            this.name = name;
            channel = BROKER.newConnection().createChannel();
            channel.basicQos(prefetch);
            tasks = consume(channel, queue, false);
        }

        Delivery take() throws InterruptedException {
            Delivery task = tasks.take();
            String note = task.getEnvelope().isRedeliver() ? " (redelivered)" : "";
            System.out.printf("%s got \"%s\"%s%n", name, text(task), note);
            return task;
        }

        void finish(int count) throws Exception {
            for (int n = 0; n < count; n++) {
                channel.basicAck(take().getEnvelope().getDeliveryTag(), false);
            }
        }

        @Override
        public void close() {
            channel.getConnection().abort();
        }
    }

    static void fanout(Channel channel) throws IOException {
        String exchange = declareExchange(channel, "fanout");
        send(channel, exchange, "", null, "sent with no queue bound");
        String screen = subscribe(channel, exchange, null, "");
        send(channel, exchange, "", null, "sent with one queue bound");
        String file = subscribe(channel, exchange, null, "");
        send(channel, exchange, "ignored", null, "sent with two queues bound");
        drain(channel, screen, "screen");
        drain(channel, file, "file");
    }

    static void direct(Channel channel) throws IOException {
        String exchange = declareExchange(channel, "direct");
        String pager = subscribe(channel, exchange, null, "error");
        String journal = subscribe(channel, exchange, null, "info", "warning", "error");
        for (String key : List.of("debug", "info", "warning", "error")) {
            send(channel, exchange, key, null, key);
        }
        drain(channel, pager, "pager");
        drain(channel, journal, "journal");
    }

    static void topic(Channel channel) throws IOException {
        String exchange = declareExchange(channel, "topic");
        String first = subscribe(channel, exchange, null, "*.a.*");
        String second = subscribe(channel, exchange, null, "*.*.b", "c.#");
        for (String key : List.of("x.a.y", "x.a.b", "c.x.b", "c", "c.x.y.z", ".a.", "..b", "x.a", "x.a.y.b", "")) {
            send(channel, exchange, key, null, key);
        }
        drain(channel, first, "*.a.*");
        drain(channel, second, "*.*.b or c.#");
    }

    static void headers(Channel channel) throws IOException {
        String exchange = declareExchange(channel, "headers");
        String all = subscribe(channel, exchange, Map.of("x-match", "all", "format", "pdf", "type", "report"), "");
        String any = subscribe(channel, exchange, Map.of("x-match", "any", "format", "pdf", "type", "report"), "");
        send(channel, exchange, "", withHeaders(Map.of("format", "pdf", "type", "report", "pages", 12)), "pdf report");
        send(channel, exchange, "", withHeaders(Map.of("format", "pdf", "type", "invoice")), "pdf invoice");
        send(channel, exchange, "", withHeaders(Map.of("type", "report")), "report");
        send(channel, exchange, "", withHeaders(Map.of("format", "csv", "type", "invoice")), "csv invoice");
        send(channel, exchange, "", null, "no headers");
        drain(channel, all, "all");
        drain(channel, any, "any");
    }

    static BasicProperties withHeaders(Map<String, Object> headers) {
        return new BasicProperties.Builder().headers(headers).build();
    }

    static void rpc(Channel channel) throws Exception {
        try (Connection server = BROKER.newConnection()) {
            Channel serving = server.createChannel();
            String queue = serving.queueDeclare("example.rpc", true, false, true, null).getQueue();
            serving.basicConsume(queue, true, (tag, request) -> {
                BasicProperties asked = request.getProperties();
                BasicProperties reply = new BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
                send(serving, "", asked.getReplyTo(), reply, text(request).toUpperCase(Locale.ROOT));
            }, tag -> {});

            String callback = channel.queueDeclare().getQueue();
            BlockingQueue<Delivery> replies = consume(channel, callback, true);
            Map<String, String> calls = Map.of("call-1", "hare", "call-2", "rabbit", "call-3", "leveret");
            for (String id : calls.keySet().stream().sorted().toList()) {
                BasicProperties request = new BasicProperties.Builder().replyTo(callback).correlationId(id).build();
                send(channel, "", queue, request, calls.get(id));
            }
            for (int n = 0; n < calls.size(); n++) {
                Delivery reply = replies.take();
                String id = reply.getProperties().getCorrelationId();
                System.out.printf("%s: upper(%s) = %s%n", id, calls.get(id), text(reply));
            }

            Channel intruder = server.createChannel();
            try {
                intruder.basicGet(callback, true);
            } catch (IOException refused) {
                int code = ((AMQP.Channel.Close) intruder.getCloseReason().getReason()).getReplyCode();
                System.out.println("another connection reading the callback queue is refused with " + code);
            }
        }
    }

    /** Publishes to a queue and returns how many messages were confirmed. */
    interface Publisher {
        long publishAll(Channel channel, String queue) throws Exception;
    }

    static void confirms(Connection connection) throws Exception {
        report(connection, "one by one", (channel, queue) -> inBatches(channel, queue, 1));
        report(connection, "in batches of 100", (channel, queue) -> inBatches(channel, queue, 100));
        report(connection, "asynchronously", Patterns::asynchronously);
    }

    static void report(Connection connection, String way, Publisher publisher) throws Exception {
        Channel channel = connection.createChannel();
        String queue = declareDurable(channel, "example.confirms");
        channel.confirmSelect();
        long confirmed = publisher.publishAll(channel, queue);
        int queued = channel.queueDelete(queue).getMessageCount();
        System.out.printf("%s: %d confirmed, %d queued%n", way, confirmed, queued);
    }

    static long inBatches(Channel channel, String queue, int size) throws Exception {
        long confirmed = 0;
        for (int sent = 1; sent <= CONFIRMED_MESSAGES; sent++) {
            send(channel, "", queue, MessageProperties.PERSISTENT_BASIC, "keep me");
            if (sent % size == 0 && channel.waitForConfirms()) {
                confirmed += size;
            }
        }
        return confirmed;
    }

    static long asynchronously(Channel channel, String queue) throws Exception {
        NavigableSet<Long> unconfirmed = new ConcurrentSkipListSet<>();
        CountDownLatch awaited = new CountDownLatch(CONFIRMED_MESSAGES);
        channel.addConfirmListener((tag, multiple) -> {
            Set<Long> settled = unconfirmed.subSet(multiple ? 0 : tag, true, tag, true);
            settled.forEach(each -> awaited.countDown());
            settled.clear();
        }, (tag, multiple) -> {
            System.err.println("the broker refused message " + tag);
            System.exit(1);
        });
        for (int n = 0; n < CONFIRMED_MESSAGES; n++) {
            unconfirmed.add(channel.getNextPublishSeqNo());
            send(channel, "", queue, MessageProperties.PERSISTENT_BASIC, "keep me");
        }
        awaited.await();
        return CONFIRMED_MESSAGES - awaited.getCount();
    }

    static String declareDurable(Channel channel, String queue) throws IOException {
        return channel.queueDeclare(queue, true, false, false, null).getQueue();
    }

    static String declareExchange(Channel channel, String kind) throws IOException {
        String exchange = "example." + kind;
        channel.exchangeDeclare(exchange, kind, false, true, null);
        return exchange;
    }

    static String subscribe(Channel channel, String exchange, Map<String, Object> arguments, String... keys)
            throws IOException {
        String queue = channel.queueDeclare().getQueue();
        for (String key : keys) {
            channel.queueBind(queue, exchange, key, arguments);
        }
        return queue;
    }

    static void send(Channel channel, String exchange, String key, BasicProperties properties, String text)
            throws IOException {
        channel.basicPublish(exchange, key, properties, text.getBytes(UTF_8));
    }

    static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck) throws IOException {
        BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
        channel.basicConsume(queue, autoAck, (tag, delivery) -> deliveries.add(delivery), tag -> {});
        return deliveries;
    }

    static void drain(Channel channel, String queue, String label) throws IOException {
        for (GetResponse message; (message = channel.basicGet(queue, true)) != null; ) {
            System.out.printf("%s got \"%s\"%n", label, new String(message.getBody(), UTF_8));
        }
    }

    static String text(Delivery delivery) {
        return new String(delivery.getBody(), UTF_8);
    }
}
