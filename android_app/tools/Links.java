import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ConstantDynamic;
import org.objectweb.asm.Handle;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;

/**
 * `Links JAR...` checks the classes that go into the dex, and prints a line for each fault:
 *
 * <ul>
 *   <li>`missing CLASS MEMBER`: CLASS uses something that neither the jars nor Android's own packages hold.
 *   <li>`unrunnable CLASS WHAT`: CLASS has bytecode that Android cannot run.
 * </ul>
 */
public final class Links {
  private static final String ANDROID = "(java|javax|android|dalvik|sun|org/json)/.*";

  private final Map<String, ClassNode> classes = new HashMap<>();
  private final Set<String> faults = new TreeSet<>();

  /** The class that declares a member, and the member's modifiers. */
  private record Declaration(String owner, int access) {}

  public static void main(String[] arguments) throws IOException {
    Links links = new Links();
    for (String path : arguments) {
      try (ZipFile jar = new ZipFile(path)) {
        for (ZipEntry entry : Collections.list(jar.entries())) {
          ClassNode node = new ClassNode();
          new ClassReader(jar.getInputStream(entry)).accept(node, ClassReader.SKIP_DEBUG);
          links.classes.putIfAbsent(node.name, node);
        }
      }
    }
    links.classes.values().forEach(links::check);
    links.faults.forEach(System.out::println);
  }

  private void check(ClassNode user) {
    parents(user).forEach(parent -> checkClass(user, parent));
    for (MethodNode method : user.methods) {
      method.tryCatchBlocks.stream().filter(b -> b.type != null).forEach(b -> checkClass(user, b.type));
      for (AbstractInsnNode step : method.instructions) {
        int code = step.getOpcode();
        if (step instanceof MethodInsnNode call) {
          checkMember(user, call.owner, call.name, call.desc, code == Opcodes.INVOKESTATIC);
          ClassNode owner = classes.get(call.owner);
          if (owner != null && call.itf != has(owner.access, Opcodes.ACC_INTERFACE)) {
            report("missing", user, call.owner + "." + call.name + ":" + call.desc);
          }
        } else if (step instanceof FieldInsnNode use) {
          checkMember(user, use.owner, use.name, use.desc, code == Opcodes.GETSTATIC || code == Opcodes.PUTSTATIC);
        } else if (step instanceof TypeInsnNode use) {
          checkClass(user, use.desc);
        } else if (step instanceof InvokeDynamicInsnNode call) {
          report("unrunnable", user, "invokedynamic through " + call.bsm.getOwner());
        } else if (step instanceof LdcInsnNode load && isDynamic(load.cst)) {
          report("unrunnable", user, "a method handle or a dynamic constant");
        }
      }
    }
  }

  private static boolean isDynamic(Object constant) {
    return constant instanceof Handle
        || constant instanceof ConstantDynamic
        || constant instanceof Type type && type.getSort() == Type.METHOD;
  }

  private void checkClass(ClassNode user, String name) {
    if (!classes.containsKey(name) && !isAndroids(name)) {
      report("missing", user, name);
    }
  }

  private void checkMember(ClassNode user, String owner, String name, String type, boolean isStatic) {
    if (owner.startsWith("java/lang/invoke/")) {
      report("unrunnable", user, "a call of " + owner);
    }
    if (isAndroids(owner)) {
      return;
    }
    String member = owner + "." + name + ":" + type;
    Declaration found = find(owner, name, type);
    if (found == null) {
      if (!mayInherit(owner, name)) {
        report("missing", user, member);
      }
    } else if (has(found.access, Opcodes.ACC_STATIC) != isStatic) {
      report("missing", user, member);
    } else if (!has(found.access, Opcodes.ACC_PUBLIC | Opcodes.ACC_PROTECTED) && !found.owner.equals(user.name)) {
      if (!packageOf(found.owner).equals(packageOf(user.name))) {
        report("missing", user, member);
      } else if (has(found.access, Opcodes.ACC_PRIVATE)) {
        // Java 11 lets nested classes use each other's private members. Android does not.
        report("unrunnable", user, "a use of the private " + member);
      }
    }
  }

  private Declaration find(String owner, String name, String type) {
    ClassNode node = classes.get(owner);
    if (node == null) {
      return null;
    }
    for (var method : node.methods) {
      if (method.name.equals(name) && method.desc.equals(type)) {
        return new Declaration(owner, method.access);
      }
    }
    for (var field : node.fields) {
      if (field.name.equals(name) && field.desc.equals(type)) {
        return new Declaration(owner, field.access);
      }
    }
    for (String parent : name.equals("<init>") ? List.<String>of() : parents(node)) {
      Declaration inherited = find(parent, name, type);
      if (inherited != null) {
        return inherited;
      }
    }
    return null;
  }

  /** Whether one of Android's classes above `owner` may have a member of this name. */
  private boolean mayInherit(String owner, String name) {
    if (name.equals("<init>")) {
      return false;
    }
    if (classes.containsKey(owner)) {
      return parents(classes.get(owner)).stream().anyMatch(parent -> mayInherit(parent, name));
    }
    try {
      // The JVM has the same java.* classes, so it can say what they declare.
      for (Class<?> above = Class.forName(owner.replace('/', '.'), false, null);
          above != null;
          above = above.getSuperclass()) {
        if (declares(above, name)) {
          return true;
        }
      }
      return false;
    } catch (ClassNotFoundException notOfTheJvm) {
      return isAndroids(owner);
    }
  }

  private static boolean declares(Class<?> type, String name) {
    List<java.lang.reflect.Member> members = new ArrayList<>();
    Collections.addAll(members, type.getMethods());
    Collections.addAll(members, type.getDeclaredMethods());
    Collections.addAll(members, type.getDeclaredFields());
    return members.stream().anyMatch(member -> member.getName().equals(name));
  }

  private static List<String> parents(ClassNode node) {
    List<String> parents = new ArrayList<>(List.of(node.superName));
    parents.addAll(node.interfaces);
    return parents;
  }

  private static boolean isAndroids(String name) {
    return name.startsWith("[") || name.matches(ANDROID);
  }

  private static String packageOf(String name) {
    return name.substring(0, name.lastIndexOf('/') + 1);
  }

  private static boolean has(int access, int flags) {
    return (access & flags) != 0;
  }

  private void report(String kind, ClassNode user, String what) {
    faults.add(kind + " " + user.name + " " + what);
  }
}
