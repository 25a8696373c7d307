package walpost.spring;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.support.DefaultTransactionDefinition;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.ObjectMapper;

/** A bean's method with {@link WalpostHandler}. Applications need it only through TestEvents. */
public final class HandlerMethod {
  private final Object bean;
  private final Method method;
  private final WalpostHandler annotation;
  private final ObjectMapper json;
  private final boolean takesEvent;
  private final JavaType payloadType;
  private final TransactionDefinition transaction;

  private HandlerMethod(Object bean, Method declared, ObjectMapper json) {
    Class<?> beanClass = AopUtils.getTargetClass(bean);
    // Work that goes on after the method has returned would be acknowledged before it is done.
    Assert.state(
        declared.getParameterCount() == 1
            && declared.getReturnType() == void.class
            && !Modifier.isStatic(declared.getModifiers())
            && !AnnotatedElementUtils.hasAnnotation(declared, Async.class)
            && !AnnotatedElementUtils.hasAnnotation(beanClass, Async.class),
        () -> declared + " must take one argument, return void, and be neither static nor @Async");
    this.bean = bean;
    this.json = json;
    method = AopUtils.selectInvocableMethod(declared, bean.getClass());
    ReflectionUtils.makeAccessible(method);
    annotation = AnnotatedElementUtils.findMergedAnnotation(declared, WalpostHandler.class);
    transaction = transactionOf(declared, beanClass);
    ResolvableType parameter = ResolvableType.forMethodParameter(declared, 0, beanClass);
    takesEvent = parameter.toClass() == Event.class;
    payloadType = javaType(takesEvent ? parameter.getGeneric() : parameter);
  }

  /** Returns the handlers of one bean. */
  public static List<HandlerMethod> of(Object bean, ObjectMapper json) {
    return annotatedMethods(AopUtils.getTargetClass(bean)).stream()
        .map(method -> new HandlerMethod(bean, method, json))
        .toList();
  }

  static List<HandlerMethod> findAll(ConfigurableListableBeanFactory beans, ObjectMapper json) {
    List<HandlerMethod> handlers = new ArrayList<>();
    for (String name : beans.getBeanNamesForType(Object.class)) {
      Class<?> type = AutoProxyUtils.determineTargetClass(beans, name);
      if (type != null
          && !ScopedProxyUtils.isScopedTarget(name)
          && !annotatedMethods(type).isEmpty()) {
        handlers.addAll(of(beans.getBean(name), json));
      }
    }
    return handlers;
  }

  private static List<Method> annotatedMethods(Class<?> type) {
    ReflectionUtils.MethodFilter isHandler =
        method -> AnnotatedElementUtils.hasAnnotation(method, WalpostHandler.class);
    return List.copyOf(MethodIntrospector.selectMethods(type, isHandler));
  }

  /** The worker starts the transaction, with the isolation and timeout that the method asks for. */
  private static TransactionDefinition transactionOf(Method method, Class<?> beanClass) {
    TransactionDefinition asked =
        new AnnotationTransactionAttributeSource(false).getTransactionAttribute(method, beanClass);
    DefaultTransactionDefinition definition = new DefaultTransactionDefinition();
    if (asked != null) {
      int propagation = asked.getPropagationBehavior();
      Assert.state(
          propagation != TransactionDefinition.PROPAGATION_REQUIRES_NEW
              && propagation != TransactionDefinition.PROPAGATION_NOT_SUPPORTED
              && propagation != TransactionDefinition.PROPAGATION_NEVER,
          () -> method + " must join the transaction that acknowledges its event");
      definition.setIsolationLevel(asked.getIsolationLevel());
      definition.setTimeout(asked.getTimeout());
    }
    return definition;
  }

  private JavaType javaType(ResolvableType type) {
    boolean isGeneric = type.hasGenerics() && !type.hasUnresolvableGenerics();
    return json.constructType(isGeneric ? type.getType() : type.toClass());
  }

  /** The name in {@code [handler NAME]}. */
  public String name() {
    return annotation.value();
  }

  int concurrency(int fallback) {
    return annotation.concurrency() > 0 ? annotation.concurrency() : fallback;
  }

  TransactionDefinition transaction() {
    return transaction;
  }

  /** Reads the payload and calls the method. A checked exception comes out wrapped. */
  public void invoke(Event<String> event) {
    Object payload = event.payload();
    if (!payloadType.hasRawClass(String.class)) {
      try {
        payload = event.payload().isEmpty() ? null : json.readValue(event.payload(), payloadType);
      } catch (JacksonException e) {
        throw new PermanentFailureException("could not read the payload: " + e.getMessage(), e);
      }
    }
    ReflectionUtils.invokeMethod(method, bean, takesEvent ? event.withPayload(payload) : payload);
  }
}
