// One process of the load that ../load describes. Usage: java Load.java QUEUE

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.concurrent.Semaphore;

public class Load {
    public static void main(String[] args) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        Semaphore room = new Semaphore(5000);

        Channel consumer = factory.newConnection().createChannel();
        consumer.basicQos(1000);
        consumer.basicConsume(args[0], false, new DefaultConsumer(consumer) {
            @Override
            public void handleDelivery(String tag, Envelope envelope, AMQP.BasicProperties properties, byte[] body) throws IOException {
                consumer.basicAck(envelope.getDeliveryTag(), false);
                if (envelope.getDeliveryTag() % 100 == 0) {
                    room.release(100);
                    System.out.print('.');
                    System.out.flush();
                }
            }
        });

        Channel publisher = factory.newConnection().createChannel();
        publisher.confirmSelect();
        byte[] body = new byte[256];
        while (true) {
            room.acquire(500);
            for (int i = 0; i < 500; i++) {
                publisher.basicPublish("", args[0], MessageProperties.MINIMAL_PERSISTENT_BASIC, body);
            }
            publisher.waitForConfirmsOrDie();
        }
    }
}
