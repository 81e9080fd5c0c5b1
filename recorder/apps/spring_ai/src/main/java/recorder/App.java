package recorder;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.micrometer.common.KeyValue;
import io.micrometer.observation.ObservationFilter;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import java.io.File;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.observation.ChatModelObservationContext;
import org.springframework.ai.tool.ToolCallback;
import org.springframework.ai.tool.function.FunctionToolCallback;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;

/** Spring AI's ChatClient with chat memory, traced by Micrometer. */
@SpringBootApplication
public class App {
    static final ObjectMapper JSON = new ObjectMapper();
    static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    static String url;

    /** Spring AI puts no messages on spans. This is the filter that the frameworks guide gives. */
    @Bean
    @ConditionalOnProperty("content")
    ObservationFilter content() {
        return context -> {
            if (context instanceof ChatModelObservationContext chat) {
                var question = chat.getRequest().getUserMessage().getText();
                chat.addHighCardinalityKeyValue(KeyValue.of("gen_ai.prompt", question));
                var result = chat.getResponse() == null ? null : chat.getResponse().getResult();
                if (result != null && result.getOutput().getText() != null) {
                    chat.addHighCardinalityKeyValue(KeyValue.of("gen_ai.completion", result.getOutput().getText()));
                }
            }
            return context;
        };
    }

    static JsonNode control(String what, Map<String, ?> body) {
        try {
            var request = HttpRequest.newBuilder(URI.create(url + "/control/" + what))
                    .POST(HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(body)));
            return JSON.readTree(HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static ToolCallback scriptedTool(String name, JsonNode script) {
        return FunctionToolCallback.builder(name, (Map<String, Object> args) -> {
            var reply = control("tool", Map.of("name", name, "args", args));
            if (!reply.get("error").isNull()) {
                throw new RuntimeException(reply.get("error").asText());
            }
            return reply.get("result");
        }).description(script.at("/tools/" + name + "/doc").asText()).inputType(Map.class).build();
    }

    public static void main(String[] args) throws Exception {
        var job = JSON.readTree(new File(args[0]));
        var script = job.get("script");
        url = job.get("url").asText();
        var spring = new SpringApplicationBuilder(App.class).properties(
                "spring.main.web-application-type=none",
                "spring.application.name=" + script.get("service").asText(),
                "spring.ai.openai.base-url=" + url,
                "spring.ai.openai.api-key=fake-key",
                "spring.ai.openai.chat.options.model=" + script.at("/main/openai").asText(),
                "spring.ai.retry.max-attempts=1",
                "spring.ai.tools.observations.include-content=" + (System.getenv("CONTENT") != null),
                "management.tracing.sampling.probability=1",
                "management.otlp.tracing.endpoint=" + url + "/v1/traces").run();
        List<ToolCallback> tools = new ArrayList<>();
        script.at("/main/tools").forEach(name -> tools.add(scriptedTool(name.asText(), script)));
        var client = spring.getBean(ChatClient.Builder.class)
                .defaultSystem(script.at("/main/prompt").asText())
                .defaultToolCallbacks(tools)
                .defaultAdvisors(MessageChatMemoryAdvisor.builder(spring.getBean(ChatMemory.class)).build())
                .build();

        for (var scenario : job.get("scenarios")) {
            var session = script.get("session_prefix").asText() + "-" + UUID.randomUUID();
            control("begin", Map.of("scenario", scenario, "session", session, "style", Map.of()));
            var turns = script.get("scenarios").get(scenario.asText());
            for (int index = 0; index < turns.size(); index++) {
                control("turn", Map.of("index", index));
                Map<String, String> outcome = new HashMap<>();
                outcome.put("answer", null);
                outcome.put("error", null);
                try {
                    outcome.put("answer", client.prompt().user(turns.get(index).get("user").asText())
                            .advisors(advisors -> advisors.param(ChatMemory.CONVERSATION_ID, session)).call().content());
                } catch (RuntimeException error) {
                    outcome.put("error", error.toString());
                }
                control("turn_end", outcome);
            }
            spring.getBean(SdkTracerProvider.class).forceFlush().join(30, TimeUnit.SECONDS);
            control("end", Map.of());
        }
        spring.close();
    }
}
